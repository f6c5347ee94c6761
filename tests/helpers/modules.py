"""Import whole packages, for tests that inspect everything that a package defines."""

import pkgutil
from importlib import import_module


def import_submodules(package):
    """Import every module under `package`, except a `__main__`, which would run the program."""
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(".__main__"):
            import_module(module.name)
