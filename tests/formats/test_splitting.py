import pytest

from stanal.formats.splitting import split_text, tokenize


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("We flew to Iraq. Then we left.", "We flew to Iraq . | Then we left ."),
        ("we flew to iraq. then we left", "we flew to iraq . | then we left"),
        ("Dr. J. Ruiz of St. Paul, U.S. Army.", "Dr. J. Ruiz of St. Paul , U.S. Army ."),
        ("Ask the BBC. Or Acme Inc. now", "Ask the BBC . | Or Acme Inc. now"),
        ('"Go!" she said. "To Oslo?" No.', '" Go ! " she said . | " To Oslo ? " | No .'),
        ("Apollo 11. Hana Ng. usa. 3.50 a.org", "Apollo 11 . | Hana Ng . | usa . | 3.50 a.org"),
        ("Jose\u0301,Ana\uff1aOslo\u200f", "Jose\u0301 , Ana \uff1a Oslo \u200f"),
        ("New\r\nYork\r\n\r\nnews\n \nday", "New York | news | day"),
        ("Oslo—Lima,Köln😀👍🏽 🇳🇴", "Oslo — Lima , Köln 😀 👍🏽 🇳🇴"),
        ("東京へ。「か\u3099」", "東 京 へ 。 | 「 か\u3099 」"),
        ("दिल्ली में। फिर", "दिल्ली में । | फिर"),
        ("ไปเชียง", "ไ ป เ ชี ย ง"),
        (" \ufeff\n", ""),
    ],
)
def test_sentences_and_tokens(text, sentences):
    assert " | ".join(map(" ".join, split_text(text))) == sentences
    assert tokenize(text) == sentences.replace(" | ", " ").split()


@pytest.mark.parametrize("piece", [".", ". ", "\n", "a.", '."', "\u3002", "\u200d", " "])
def test_long_runs_do_not_hang(piece):
    assert "".join(tokenize(piece * 50_000)) == "".join((piece * 50_000).split())
