"""Makes modelc a platform of JAX, which finds this module through the jax_plugins entry point."""

from typing import Any

from jax._src import xla_bridge
from jaxlib import xla_client

PLATFORM = "modelc"
# JAX's default is the platform with the highest priority, and that of its own CPU is 0.
PRIORITY = -100


def create_client() -> Any:
    from jax_plugins.modelc import lowering

    from modelc import _native

    if not xla_client.pjrt_plugin_loaded(PLATFORM):
        lowering.register(PLATFORM)
        xla_client.load_pjrt_plugin_dynamically(PLATFORM, _native.__file__)
    return xla_bridge.make_pjrt_c_api_client(PLATFORM)


def initialize() -> None:
    """Loads nothing yet. Unless modelc was asked for, JAX carries on if it then fails to start."""
    xla_bridge.register_backend_factory(
        PLATFORM, create_client, priority=PRIORITY, fail_quietly=True
    )
