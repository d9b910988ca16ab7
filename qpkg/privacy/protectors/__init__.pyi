from .adversarial import trained_circuit as trained_circuit
from .base import Protector as Protector, Randomised as Randomised
from .certified import Certified as Certified
from .classical import AddedNoise as AddedNoise, Blur as Blur, Shuffle as Shuffle
from .codes import OpenCode as OpenCode, WordCode as WordCode
from .dct import BlockDCT as BlockDCT
from .own import Function as Function, own_protector as own_protector
from .quantum import FreshKey as FreshKey, Measured as Measured, Quanvolution as Quanvolution
