"""Finds users' own code by name, hashes it for run keys, and reports its failures."""

from mce.plugins.failures import UserCodeError, users_code
from mce.plugins.files import (
    code_hash,
    metrics_hash,
    module_hash,
    require_unedited,
    uninstalled_code,
)
from mce.plugins.fingerprints import fingerprint
from mce.plugins.loading import (
    adopt,
    bound,
    build_model,
    differs,
    functions_hash,
    is_import_path,
    load_class,
    load_function,
    load_named,
    register,
    registered,
    require_module,
)

__all__ = [
    "UserCodeError",
    "adopt",
    "bound",
    "build_model",
    "code_hash",
    "differs",
    "fingerprint",
    "functions_hash",
    "is_import_path",
    "load_class",
    "load_function",
    "load_named",
    "metrics_hash",
    "module_hash",
    "register",
    "registered",
    "require_module",
    "require_unedited",
    "uninstalled_code",
    "users_code",
]
