from .loop import Run as Run, accuracy as accuracy, fit as fit, predict as predict
from .recipe import Recipe as Recipe
