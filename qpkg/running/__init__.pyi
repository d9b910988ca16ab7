from .jobs import each as each
from .parameters import book_tool as book_tool
from .study import Study as Study
