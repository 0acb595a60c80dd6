"""The operator's console. Rows are read here, and changed only through `lifecycle`.

Each module registers its models as it is imported.
"""

import pkgutil
from importlib import import_module

for module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")
