"""The Python functions that rules call: every public function of the modules here.

rules/calls.py says what they get. Raising Unknown makes the rule decline. A trailing underscore is not part
of the name.
"""

import inspect
import pkgutil
from importlib import import_module

from gradlower.rules.calls import Helper

HELPERS = {
    name.removesuffix("_"): Helper(function)
    for module in (import_module(f"{__name__}.{info.name}") for info in pkgutil.iter_modules(__path__))
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__ and name[0] != "_"
}
