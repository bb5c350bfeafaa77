"""ptr as an HTTP service. It needs the extra "serve"."""

from typing import TYPE_CHECKING

from ptr.utils.lazy_imports import create_lazy_getattr

_MODULES = {"ServerLimits": "limits", "create_app": "app"}
__all__ = list(_MODULES)
__getattr__ = create_lazy_getattr(__name__, _MODULES)

if TYPE_CHECKING:
    from ptr.server.app import create_app as create_app
    from ptr.server.limits import ServerLimits as ServerLimits
