"""Explanations, to protobuf and back."""

from numaward.model.explanation import (
    Change,
    Explanation,
    Fix,
    FixKind,
    Holding,
    Outlook,
    PinFault,
    PinFaultCode,
    Share,
    Supply,
)
from numaward.model.idset import IdSet
from numaward.model.quantity import Quantity
from numaward.v1 import agent_pb2 as pb
from numaward.wire.decisions import (
    decode_container,
    decode_decision,
    decode_ref,
    encode_container,
    encode_decision,
    encode_ids,
    encode_ref,
)


def encode_explanation(explanation: Explanation) -> pb.ExplainResponse:
    return pb.ExplainResponse(
        decision=encode_decision(explanation.decision),
        explanation=explanation.text,
        outlook=explanation.outlook,
        supplies=[
            pb.Supply(resource=s.resource, needed=str(s.needed), blocked=s.blocked, shares=map(_encode_share, s.shares))
            for s in explanation.supplies
        ],
        pin_faults=[
            pb.PinFault(code=fault.code, container=fault.container, field=fault.field, message=fault.message)
            for fault in explanation.pin_faults
        ],
        fixes=map(_encode_fix, explanation.fixes),
        notes=explanation.notes,
        kubelet_modelled=explanation.kubelet_modelled,
    )


def decode_explanation(message: pb.ExplainResponse) -> Explanation:
    """Faults and fixes of a kind that only a newer agent knows are left out; the text still tells."""
    return Explanation(
        decision=decode_decision(message.decision),
        text=message.explanation,
        outlook=Outlook(message.outlook) if message.outlook in list(Outlook) else None,
        supplies=tuple(
            Supply(each.resource, Quantity.parse(each.needed), each.blocked, tuple(map(_decode_share, each.shares)))
            for each in message.supplies
        ),
        pin_faults=tuple(
            PinFault(PinFaultCode(each.code), each.container or None, each.field, each.message)
            for each in message.pin_faults
            if each.code in list(PinFaultCode)
        ),
        fixes=tuple(_decode_fix(each) for each in message.fixes if each.kind in list(FixKind)),
        notes=tuple(message.notes),
        kubelet_modelled=message.kubelet_modelled or None,
    )


def _encode_share(share: Share) -> pb.Share:
    return pb.Share(
        numa_nodes=encode_ids(share.numa_nodes),
        free=str(share.free),
        total=str(share.total),
        holders=[pb.Holding(pod=encode_ref(each.pod), amount=str(each.amount)) for each in share.holders],
    )


def _decode_share(message: pb.Share) -> Share:
    return Share(
        numa_nodes=IdSet.parse(message.numa_nodes) if message.HasField("numa_nodes") else None,
        free=Quantity.parse(message.free),
        total=Quantity.parse(message.total),
        holders=tuple(Holding(decode_ref(each.pod), Quantity.parse(each.amount)) for each in message.holders),
    )


def _encode_fix(fix: Fix) -> pb.Fix:
    return pb.Fix(
        kind=fix.kind,
        summary=fix.summary,
        price=fix.price,
        changes=[pb.Change(field=change.field, value=change.value) for change in fix.changes],
        move=map(encode_ref, fix.move),
        containers=map(encode_container, fix.containers),
    )


def _decode_fix(message: pb.Fix) -> Fix:
    return Fix(
        kind=FixKind(message.kind),
        summary=message.summary,
        price=message.price,
        changes=tuple(Change(each.field, each.value if each.HasField("value") else None) for each in message.changes),
        move=tuple(map(decode_ref, message.move)),
        containers=tuple(map(decode_container, message.containers)),
    )
