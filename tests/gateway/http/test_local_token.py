import pytest

from sixc_gateway.http.routes import TOKEN_FILE, local_token


@pytest.mark.parametrize("content", [b"\n", b"\0" * 33, b"\xc9" * 33])
def test_damaged_token_is_replaced_and_a_sound_one_kept(tmp_path, content):
    (tmp_path / TOKEN_FILE).write_bytes(content)
    token = local_token(tmp_path)
    assert (len(token), token.isprintable(), local_token(tmp_path)) == (32, True, token)
