"""A HorizontalPodAutoscaler, with the API server's defaults filled in."""

from dataclasses import dataclass

from numaward.model.pod import PodRef


@dataclass(frozen=True)
class Metric:
    resource: str
    target: int  # percent of the request, or thousandths for each pod
    is_utilization: bool = True
    container: str = ""  # empty: the whole pod

    @property
    def name(self) -> str:
        """The metric's name, as `--load` spells it."""
        return f"{self.container}/{self.resource}" if self.container else self.resource


@dataclass(frozen=True)
class RateLimit:
    """How far one step may go in one direction. With neither kind of policy, nowhere."""

    pods: tuple[int, ...] = ()
    percents: tuple[int, ...] = ()
    smallest: bool = False  # selectPolicy is Min


@dataclass(frozen=True, eq=False)
class Autoscaler:
    name: str
    target_kind: str
    target: PodRef
    min_replicas: int
    max_replicas: int
    metrics: tuple[Metric, ...]
    other_metrics: tuple[str, ...] = ()  # custom and external ones, which no load tells
    up: RateLimit | None = None  # both are None without `behavior`
    down: RateLimit | None = None
