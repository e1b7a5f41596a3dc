import pytest

from warmline.tools.serving.endpoint import parse_endpoint


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("HTTP://Triton:8000/", "http://triton:8000"),
        ("https://gateway/team/v2/models/resnet/infer", "https://gateway:443/team"),
        ("https://gateway/v2/team", "https://gateway:443/v2/team"),
        ("grpc://[::1]", "grpc://[::1]:8001"),
    ],
)
def test_an_address_is_read_as_people_paste_it(text, meant):
    assert str(parse_endpoint(text)) == meant


@pytest.mark.parametrize(
    "text",
    ["http://", "ftp://a", "http://a..b", "http://a:0", "http://a:99999", "grpc://a/b", "http://a/b c", "http://["],
)
def test_what_is_no_address_is_refused(text):
    with pytest.raises(ValueError, match="is not an address"):
        parse_endpoint(text)


@pytest.mark.parametrize("text", ["https://me:secret@triton", "https://gateway/team?token=secret"])
def test_a_password_is_refused_and_not_repeated(text):
    with pytest.raises(ValueError, match="no password or query") as raised:
        parse_endpoint(text)
    assert "secret" not in str(raised.value)
