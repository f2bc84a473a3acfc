"""Files of alerts, as monitors export them."""

import json

import pytest

from decaf_controller.score.sources import file as alert_file
from decaf_model.base.errors import DecafError
from support.drills import START, alert, at, fault, score


def body(status, end, **rest):
    labels = {"alertname": "A", "node": "gpu-1"}
    entry = {"status": status, "labels": labels, "startsAt": at(5), "endsAt": end}
    return json.dumps({"version": "4", "alerts": [entry], **rest}) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        f"alertname,start,end,node\nA,{at(5)},{at(9)},gpu-1\n",
        f"alertname,start,end,node,gpu\nA,{at(5)},{at(9)},gpu-1,NaN\n",
        f"\ufeffAlerts\r\n\r\nAlert Name;Start;End;node\r\nA;{START + 5};{START + 9}000;gpu-1\r\n;;;\r\n",
        json.dumps([{"name": "A", "start": START + 5, "end": at(9), "node": "gpu-1"}]),
        f"alertname,start,closed_at,node\nA,{at(5)},{at(9)},gpu-1\n",
        f"alertname,start,end,node,alertstate\nA,{at(1)},{at(5)},gpu-1,pending\n"
        f"A,{at(5)},{at(9)},gpu-1,firing\n",
        f"alertname,start,end,node,State\nA,{at(5)},,gpu-1,firing\nA,{at(5)},{at(9)},gpu-1,resolved\n"
        f"B,{at(5)},,gpu-1,Pending\n",
        body("firing", "0001-01-01T00:00:00Z") + body("resolved", at(9)),
    ],
)
def test_files(tmp_path, text):
    path = tmp_path / "alerts"
    path.write_bytes(text.encode())
    assert alert_file.load(str(path)) == [alert("A", 5, 9)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        (f"name,start,finished\nA,{at(5)},{at(9)}", ":2: no alert has an `end`, but 'finished'"),
        (f"name,start,until\nA,{at(1)},\nB,{at(5)},1/2/27 9:30", ":3: .* but 'until' may"),
        (f"name,start,Duration (s)\nA,{at(5)},4", r"but 'Duration \(s\)' may"),
        (json.dumps({"name": "A", "start": at(5), "stop": START + 9}), "but 'stop' may"),
        (f"name,start,end,status\nA,{at(5)},,resolved", "is over, but has no `end`"),
        (body("firing", None, truncatedAlerts=2), "left alerts out"),
        (body("firing", None)[:-9], "not valid JSON"),
        ("name,start\nA,2027-01-31 09:30:00", ":2: .*no time zone"),
        ("name,start\nA,01/02/2027", ":2: expected a time"),
    ],
)
def test_bad_files(tmp_path, text, cause):
    path = tmp_path / "alerts"
    path.write_text(text)
    with pytest.raises(DecafError, match=cause):
        alert_file.load(str(path))


@pytest.mark.parametrize(
    "text",
    [
        "alertname,start,end,node\r\n",
        "[]",
        '{"version": 1, "alerts": []}',
        f"alertname,start,end,node\nGpuTooHot,{at(-99)},{at(-90)},gpu-1\nWatchdog,{at(-99)},,\n",
        json.dumps({"labels": {"alertname": "GpuTooHot", "node": "gpu-1"}, "state": "pending"}),
        json.dumps({"labels": {"alertname": "GpuTooHot", "alertstate": "pending"}, "start": at(1)}),
    ],
)
def test_a_file_in_which_nothing_fired_scores_nothing(tmp_path, text):
    path = tmp_path / "alerts"
    path.write_text(text)
    card = {"gate": {"min_detected": "1%"}}
    result = score([fault("overheat", 0, 0, 60)], alert_file.load(str(path)), card)
    assert (result["passed"], result["gate"][0]["value"]) == (False, "0%")


def test_a_label_of_the_user_s_is_no_state(tmp_path):
    labels = {"alertname": "A", "node": "gpu-1", "state": "pending"}
    path = tmp_path / "alerts"
    path.write_text(json.dumps({"labels": labels, "start": at(5)}))
    assert alert_file.load(str(path))[0].labels == {"node": "gpu-1", "state": "pending"}
