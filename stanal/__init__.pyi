from . import evaluation as evaluation
from . import plots as plots
from . import selection as selection
from . import studies as studies
from .engine.build import compile_stan as compile_stan
from .errors import FitWarning as FitWarning
from .errors import InputError as InputError
from .errors import StanError as StanError
from .estimators.coders import coder_model as coder_model
from .estimators.public import ChainCRF as ChainCRF
from .estimators.public import Embeddings as Embeddings
from .estimators.public import HierarchicalLogistic as HierarchicalLogistic
from .estimators.public import HierarchicalNaiveBayes as HierarchicalNaiveBayes
from .estimators.public import StanClassifier as StanClassifier
from .estimators.public import load as load
from .estimators.shares import class_regression as class_regression
from .estimators.shares import class_shares as class_shares
from .features.tokens import token_features as token_features
from .formats.sentences import read_conll as read_conll
from .labelling.learner import Learner as Learner

__version__: str
