import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from warmline.sim.trace import RateTrace
from warmline.tools.traces import InputError

CLEAN = "time_s,rate\n0,12.5\n60,1250.25\n120,0\n"
EXPECTED = ([0, 60, 120, 180], [12.5, 1250.25, 0])


def dated(*times):
    return "Timestamp;RPS\n" + "".join(f"{time};{rate}\n" for time, rate in zip(times, EXPECTED[1], strict=True))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ", "   ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", "\n,\n", ",\n")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        *(title + CLEAN for title in ("Load\n\n", "Load, by minute\n", "Exported,2025-01-31\n", "# made\n", "sep=,\n")),
        ("Débit,\n" + CLEAN).encode("cp1252"),
        CLEAN.upper(),
        f"```csv\n{CLEAN}```\n",
        "Time (s);Requests/sec\n0;12,5\n60;1.250,25\n120;0\n",
        'time_s,rate\n0,12.5\n60,"1,250.25"\n120,0\n',
        "time_s;rate\n0;12,5\n60;1\u00a0250,25\n120;0\n",
        "time_s,rate\n120,0\n0,12.5\ntime_s,rate\n60,1250.25\n",
        "rate,note,time_s\n12.5,a,600\n1250.25,,660\n0,c,720\n",
        ",time_ms,rate\n0,0,12.5\n1,60000,1250.25\n2,120000,0\n",
        "time,rate\nmin,req/min\n0,750\n1,75015\n2,0\n",
        CLEAN.replace("rate\n", "rate\ns,-\n"),
        "minute,requests\n0,750\n1,75015\n2,0\n",
        "Date,Time,rpm\n2025-01-31,23:59:00,750\n2025-02-01,00:00:00,75015\n2025-02-01,00:01:00,0\n",
        '{"time_s": 0, "rate": 12.5}\n\n{"rate": "1250.25", "time_s": 60}\n{"time_s": 120, "rate": 0}',
        '[\n{"time_s": 0, "rate": 12.5},\n{"time_s": 60, "rate": 1250.25}, {"time_s": 120, "rate": 0}]\n',
        *(dated(*((1738367940 + 60 * minute) * unit for minute in range(3))) for unit in (1, 10**3, 10**6, 10**9)),
        dated("2025-01-31T23:59:00Z", "2025-02-01T01:00:00+01:00", "2025-01-31T19:01:00-05:00"),
        dated("31/01/2025 23:59", "01/02/2025 00:00", "01/02/2025 00:01"),
        dated("1/31/25 11:59 PM", "2/1/25 12:00 AM", "2/1/25 12:01 AM"),
        dated("01.02.2025 23:59", "02.02.2025 00:00", "02.02.2025 00:01"),
        dated("01/02/2025 10:00", "01/02/2025 10:01", "01/02/2025 10:02"),
        dated("Jan 31, 2025 23:59 PST", "Feb 1, 2025 00:00 PST", "Feb 1, 2025 00:01 PST"),
        dated("[31/Jan/2025:23:59:00 +0000]", "[01/Feb/2025:00:00:00 +0000]", "[01/Feb/2025:00:01:00 +0000]"),
        dated("0:59:00", "1:00:00", "1:01:00"),
    ],
)
def test_every_spelling_gives_the_clean_result(steps, content):
    assert steps(content) == EXPECTED


def test_a_plain_rate_holds_until_the_next_row_and_the_last_as_long_as_the_one_before(steps):
    assert steps("time_s,rate\n0,1\n10,2\n20,3\n500,4\n") == ([0, 10, 20, 500, 980], [1, 2, 3, 4])


def test_a_counter_may_restart(steps):
    assert steps("t_s,served\n0,100\n10,150\n20,20\n", values="counter") == ([0, 10, 20], [5, 2])


GAP = "time_s,requests\n0,60\n60,120\n240,180\n300,60\n"
GAP_EDGES_S = [0, 60, 120, 240, 300, 360]


@pytest.mark.parametrize(
    ("content", "said", "options", "expected"),
    [
        (GAP, r"line 4: there is a gap.*3m.*--gaps hold", {"gaps": "hold"}, (GAP_EDGES_S, [1, 2, 2, 3, 1])),
        (GAP, r"--gaps zero", {"gaps": "zero"}, (GAP_EDGES_S, [1, 2, 0, 3, 1])),
        ("time_s,rate\n0,\n5,2\n", r"line 2: .*missing.*--gaps", {"gaps": "hold"}, ([0, 5, 10], [2, 2])),
        ("time,rate\n0,1\n5,2\n", r"line 3: .*--time-unit", {"time_unit": "m"}, ([0, 300, 600], [1, 2])),
        (
            "minute,rate\n45688.5,1\n45688.5006944444,2\n",
            r"line 2: .*--time-unit d",
            {"time_unit": "d"},
            ([0, 60, 120], [1, 2]),
        ),
        ("time_s,value\n0,5\n5,10\n", r"line 1: .*--values", {"values": "count"}, ([0, 5, 10], [1, 2])),
        ("time_s,rate\n0,1\n5,2\n0,3\n", r"line 4: .*line 2.*--sum", {"sum_series": True}, ([0, 5, 10], [4, 2])),
        ("time_s;rate\n0;1.234\n5;2\n", r"line 2: .*--decimal", {"decimal": "comma"}, ([0, 5, 10], [1234, 2])),
        ('time_s,rate\n0,2\n5,"1,234"\n', r"line 3: .*--decimal", {"decimal": "comma"}, ([0, 5, 10], [2, 1.234])),
        (
            "date,rate\n01/02/2025,1\n01/03/2025,2\n",
            r"line 2: .*--date-order",
            {"date_order": "mdy"},
            ([0, 86400, 172800], [1, 2]),
        ),
        ("x_s,rate\n0,1\n5,2\n", r"line 1: .*--time-column", {"time_column": "X_S"}, ([0, 5, 10], [1, 2])),
        (
            "time_s,a,b\n0,1,10\n5,2,20\n",
            r"line 1: .*--value-column",
            {"value_columns": ("a", "3"), "values": "rate"},
            ([0, 5, 10], [11, 22]),
        ),
    ],
)
def test_a_doubt_names_the_line_and_the_option_that_settles_it(steps, content, said, options, expected):
    with pytest.raises(InputError, match=said):
        steps(content)
    assert steps(content, **options) == expected


def test_zeros_can_be_taken_for_gaps(steps):
    assert steps(CLEAN, zero_is_gap=True, gaps="hold")[1] == [12.5, 1250.25, 1250.25]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "no rows"),
        (CLEAN + "Total,1262.75\n", "line 5: 'Total' in column 'time_s' is not a number"),
        ("time_s,rate\n", "no rows"),
        ("time_s,rate\n0,5\n", "line 2: one time alone"),
        ("time_s,rate\n0,0\n5,0\n", "every value of the load is 0"),
        ("time_s,rate\n0,1\n\n5,-2\n", "line 4: the load is negative"),
        ("time_s,rate\n0,1\n5,lots\n", "line 3: 'lots' in column 'rate' is not a number"),
        ("time_s,rate\n0,1\n5,1e999\n", "line 3: '1e999' in column 'rate' is too large"),
        ("time_s,rate\n0,1\n,2\n9,1\n", "line 3: '' in column 'time_s' is not a time"),
        ("time_s,rate\n0,1\n5,2,5\n9,1\n", "line 3: 3 cells where line 1 has 2"),
        ('time_s,rate,note\n0,1,a\n5,2,"b\n9,1,c\n', "line 3: a quote is never closed"),
        ('time_s,rate,note\n0,1,a\n5,2,"b\n9,1,c', "line 3: a quote is never closed"),
        (dated(1738367940, 1738368000000, 1738368060), "line 3: '1738368000000'"),
        (dated("2025-01-31 10:00+02:00", "2025-01-31 10:01", "2025-01-31 10:02+02:00"), "does not give its time zone"),
        (dated("23:59:00", "00:00:00", "00:01:00"), "next day"),
        (b"PAR1\0\0\x15\x04", "not a text file"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(refusal, content, said):
    assert said in refusal(content)


CELLS = st.sampled_from(["0", "5", "1,5", "1e300", "-1", "", "nan", "x", '"', "2025-01-31", "1/2/25", "9:00:00", "{"])


@settings(max_examples=100, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["time_s,rate", "time_s;count", "timestamp", "", '{"time_s":']),
    st.lists(st.lists(CELLS, max_size=3).map(",".join), max_size=5),
)
def test_any_text_gives_a_sound_trace_or_a_message_about_the_file(read, tmp_path, header, rows):
    try:
        trace = read("\n".join([header, *rows]), gaps="hold")
    except InputError as error:
        assert str(error).startswith(str(tmp_path))
    else:
        assert trace.duration_s > 0
        assert not isinstance(trace, RateTrace) or (trace.requests_per_s >= 0).all()
