"""Writes a dashboard as Grafana reads it: in the classic format, which sidecars and older servers take too."""

from __future__ import annotations

import itertools
import json
import string
from collections.abc import Sequence

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from dashboards.model import Board, Choice, Jump, Panel, Stat, Table, TextBox

_SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
_UNKNOWN = ("auto", "auto_count", "auto_min", "footer")
_HEIGHT, _STAT_HEIGHT = 8, 4


def dashboard_json(board: Board, boards: Sequence[Board]) -> str:
    built = (
        dashboard.Dashboard(f"numaward / {board.name.capitalize()}")
        .uid(f"numaward-{board.name}")
        .description(f"{board.purpose}. Needs numaward's recording rules.")
        .tags(["numaward"])
        .time("now-1h", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .links([_step(number, each) for number, each in enumerate(boards, 1)])
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for variable in board.variables:
        built.with_variable(_choice(variable) if isinstance(variable, Choice) else _text_box(variable))
    ids = itertools.count(1)
    for title, panels in board.rows.items():
        built.with_row(dashboard.Row(title).id(next(ids)))
        for panel in panels:
            built.with_panel(_panel(panel).id(next(ids)))
    document = json.loads(json.dumps(built.build(), cls=JSONEncoder), object_hook=_without_unwanted)
    return json.dumps(document, indent=2, sort_keys=True) + "\n"


def _without_unwanted(fields: dict[str, object]) -> dict[str, object]:
    """Drops the SDK's defaults that Grafana's schema does not know, and the one that hides links in a menu."""
    return {key: value for key, value in fields.items() if key not in _UNKNOWN and value != "inControlsMenu"}


def _step(number: int, board: Board) -> dashboard.DashboardLink:
    return (
        dashboard.DashboardLink(f"{number}. {board.name.capitalize()}")
        .type(models.DashboardLinkType.LINK)
        .url(f"/d/numaward-{board.name}")
        .icon("dashboard")
        .tooltip(board.purpose)
        .include_vars(True)
        .keep_time(True)
    )


def _choice(choice: Choice) -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(choice.name)
        .label(choice.name.capitalize())
        .datasource(_SOURCE)
        .query(f"label_values({choice.series}, {choice.name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
        .multi(True)  # only then does the data source escape a value for a regular expression
    )
    # `.*` also matches a label that is absent, and keeps thousands of names out of the query.
    return variable.include_all(True).all_value(".*") if choice.offers_all else variable


def _text_box(box: TextBox) -> dashboard.TextBoxVariable:
    current = models.VariableOption(text=box.default, value=box.default)
    return dashboard.TextBoxVariable(box.name).label(box.label).default_value(box.default).current(current)


def _panel(panel: Panel) -> stat.Panel | table.Panel | timeseries.Panel:
    built = _table(panel) if isinstance(panel, Table) else _stat() if isinstance(panel, Stat) else _graph()
    built.title(panel.title).description(panel.reading).datasource(_SOURCE).no_value(panel.empty)
    built.span(panel.width).height(_STAT_HEIGHT if isinstance(panel, Stat) else _HEIGHT)
    if not isinstance(panel, Table):
        built.unit(panel.unit)
    for query, letter in zip(panel.queries, string.ascii_uppercase, strict=False):
        target = prometheus.Dataquery().ref_id(letter).expr(query.expression).legend_format(query.legend or "__auto")
        if isinstance(panel, Table):
            target.format(PromQueryFormat.TABLE)
        built.with_target(target.instant() if isinstance(panel, Table | Stat) else target.range())
    return built


def _graph() -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING)
    return timeseries.Panel().min(0).legend(legend.placement(styles.LegendPlacement.BOTTOM)).tooltip(tooltip)


def _stat() -> stat.Panel:
    last = common.ReduceDataOptions().calcs(["lastNotNull"])
    return stat.Panel().reduce_options(last).color_mode(styles.BigValueColorMode.NONE)


def _table(panel: Table) -> table.Panel:
    columns = ("cluster", *panel.columns, "Value")
    organize = {
        "excludeByName": {"Time": True, "__name__": True, "Value": panel.value is None},
        "indexByName": {name: index for index, name in enumerate(columns)},
        "renameByName": {"Value": panel.value} if panel.value else {},
    }
    built = table.Panel().with_transformation(models.DataTransformerConfig(id_val="organize", options=organize))
    if panel.value:
        built.sort_by([common.TableSortByFieldState().display_name(panel.value).desc(True)])
        built.override_by_name(panel.value, [models.DynamicConfigValue("unit", panel.unit)])
    for jump in panel.jumps:
        link = {"title": f"Open the {jump.dashboard} dashboard", "url": _url(jump)}
        built.override_by_name(jump.column, [models.DynamicConfigValue("links", [link])])
    return built


def _url(jump: Jump) -> str:
    # The cluster is the variable's and not the row's, which may have no such column.
    carried = ("${__url_time_range}", "${datasource:queryparam}", "${cluster:queryparam}")
    from_row = (f"var-{label}=${{__data.fields.{label}:percentencode}}" for label in jump.labels)
    return f"/d/numaward-{jump.dashboard}?{'&'.join((*carried, *from_row))}"
