from .radargram import Radargram as Radargram
from .radargram import Step as Step
