"""The words of lpcore, as Protocols and frozen values. Plugins import them from `lpcore`."""

from lpcore.contracts.check import *
from lpcore.contracts.data import *
from lpcore.contracts.device import *
from lpcore.contracts.metric import *
from lpcore.contracts.model import *
from lpcore.contracts.objective import *
from lpcore.contracts.outcome import *
from lpcore.contracts.packing import *
from lpcore.contracts.pool import *
from lpcore.contracts.recipe import *
from lpcore.contracts.space import *
from lpcore.contracts.stages import *
from lpcore.contracts.study import *
from lpcore.contracts.timer import *
