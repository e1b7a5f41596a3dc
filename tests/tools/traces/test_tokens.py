import pytest

from warmline.tools.traces import InputError, TraceOptions, read_token_trace


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log").write_text(text)
        trace, sizes = read_token_trace(tmp_path / "log", TraceOptions(**options))
        return list(zip(trace.arrivals_s.tolist(), *(each.tolist() for each in sizes), strict=True))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:17:03.5,4808,10\n2023-11-16 18:17:05.0,30,1\n",
        '{"timestamp": 0, "input_length": 4808, "output_length": 10, "hash_ids": [0, 1]}\n'
        '{"timestamp": 1500, "input_length": 30, "output_length": 1, "hash_ids": [0]}\n',
        "TIME_S,CONTEXTTOKENS,GENERATEDTOKENS\n0,4808,10\n1.5,30,1\n",
        "Completion tokens;Time (s);Prompt tokens;Total tokens\n0;1,5;30;30\n10;0;4 808;4818\n",
        "time_s,prompt_length,prompt_tokens,response_size,response_tokens\n0,9,4808,9,10\n1.5,9,30,9,1\n",
    ],
)
def test_each_request_keeps_its_own_tokens(read, text):
    assert read(text) == [(0, 4808, 10), (1.5, 30, 1)]


def test_columns_can_be_named(read):
    assert read("0,7,100\n2,8,200\n", time_unit="s", prompt_column="3", output_column="2") == [(0, 100, 7), (2, 200, 8)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time_s,rate\n0,5\n60,7\n", "no column looks like the prompt's tokens; give --prompt-column"),
        ("time_s,input_tokens,prompt_tokens,output_tokens\n0,1,2,3\n", "several columns look like the prompt's"),
        ("time_s,requests,input_tokens,output_tokens\n0,50,9000,700\n", "'requests' suggests sums by interval"),
        ("time_s,input_tokens,output_tokens\n0,1,2\n1,,2\n", "line 3: '' in column 'input_tokens' is not a count"),
        ("time_s,input_tokens,output_tokens\n0,1,-2\n", "line 2: '-2'"),
        ("time_s,input_tokens,output_tokens\n0,1.5,2\n", "line 2: '1.5'"),
        ("timestamp,input_tokens,output_tokens\n0,1,2\n5,1,2\n", "has no unit"),
    ],
)
def test_a_doubtful_log_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
