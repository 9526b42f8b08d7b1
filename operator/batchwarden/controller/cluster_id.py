"""Which cluster the operator is in. A cluster can be rebuilt behind the same address while the operator runs."""

from collections.abc import Callable
from datetime import datetime

from batchwarden.kube.cluster import Cluster
from batchwarden.kube.errors import ClusterError


class ClusterId:
    def __init__(self, cluster: Cluster, on_change: Callable[[], None]) -> None:
        self.value = ""
        self.created: datetime | None = None
        self._cluster = cluster
        self._on_change = on_change

    async def confirm(self) -> None:
        """The first call reads the id. A later one fails if it has changed, since no cache can then be trusted."""
        current, created = await self._cluster.read_id()
        if not self.value:
            self.value, self.created = current, created
        if current != self.value:
            self._on_change()
            raise ClusterError("the cluster has been rebuilt")
