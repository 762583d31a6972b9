"""Users' own code: finding it by name, hashing it for run keys, and reporting its failures."""

from mce.plugins.failures import UserCodeError, users_code
from mce.plugins.files import code_hash, metrics_hash
from mce.plugins.loading import (
    adopt,
    bound,
    build_model,
    differs,
    functions_hash,
    is_import_path,
    load_class,
    load_function,
    register,
    registered,
    require_module,
)
from mce.plugins.modules import require_unedited, uninstalled_code

__all__ = [
    "UserCodeError",
    "adopt",
    "bound",
    "build_model",
    "code_hash",
    "differs",
    "functions_hash",
    "is_import_path",
    "load_class",
    "load_function",
    "metrics_hash",
    "register",
    "registered",
    "require_module",
    "require_unedited",
    "uninstalled_code",
    "users_code",
]
