import json
import socket
import string
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.common import masking
from workbench.common.masking import MASK, mask, mask_arguments, masked, remember

FAKE = "FAKESECRET111"
NAMED = [
    "train.py --token {} --epochs 3",
    "train.py --api-key={}",
    "train.py --hf_token '{}'",
    "train.py key={}",
    "train.py wandb.api_key={} lr=0.1",
    "--db=postgres://user:{}@db/x",
    "redis://:{}@db",
    "curl -s -u me:{} https://example.com",
    "https://hc-ping.com/{}",
    "https://example.com/a.csv?x=1&token={}&y=2",
    "https://example.com/a.csv?X-Amz-Signature={}",
    "https://hooks.example.com/{}",
    "https://example.com/api/webhooks/{}",
    ' HF_TOKEN = "{}"',
    '-API_KEY: str = "{}"',
    'PASSWORD = (\n    "{}"\n)',
    'os.environ["X_KEY"] = "{}"',
    'os.environ.setdefault("X_KEY", "{}")',
    'login(token="{}")',
    'server.login("me", "{}")',
    'get(url, auth=("me", "{}"))',
    'parser.add_argument("--token", type=str, default="{}")',
    "Command '['upload', '--password', '{}']' failed",
    "curl -H 'Authorization: Bearer {}'",
    'headers = {{"Authorization": "Basic {}"}}',
    '{{"apiKey": "{}"}}',
    "%env WANDB_API_KEY={}",
    "host=db password={} port=1",
]
ORDINARY = """
TextVectorization(max_tokens=20000, oov_token="<OOV>", mask_token="")
tokenizer = "bert-base-uncased"; start_token = "startseq"; token = "[CLS]"
LABEL_KEY = "label"; read(label_key="label", image_key="image/encoded", key="resnet50")
train.py --image-key img --max-tokens 512 --tokenizer bert --token-file /home/me/token
login(token=args.token, password=os.environ["PASSWORD"], api_key=get_key())
columns = ["token", "label"]; sorted(rows, key=len); signature="serving_default"
headers = {"Authorization": f"Bearer {token}"}; url = f"postgres://me:{password}@db"
parser.add_argument("--token", help="for the hub")
GOOGLE_APPLICATION_CREDENTIALS = "/home/me/service.json"
/tmp/cache/data/records-0123456789abcdef0123/train-00001-of-00016.tfrecord
{"key": "0123456789abcdef"} hf_hub_download(repo) https://example.com:8080/a@b
KeyError: 'key' is missing. Unknown token 'the'. The token is not valid.
"""


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(masking, "_remembered", set())


@pytest.mark.parametrize("secret", [FAKE, "notreal"])
@pytest.mark.parametrize("form", NAMED)
def test_a_named_secret_is_masked_and_nothing_else(form, secret):
    assert mask(form.format(secret)) == form.replace("Basic ", "").format(MASK)


@pytest.mark.parametrize(
    "key",
    [
        "AKIA" + "FAKE" * 4,
        "ghp_" + "fake" * 9,
        "hf_" + "fake" * 9,
        "sk-proj-" + "FAKE" * 9,
        "xoxb-0000-0000-" + "fake" * 6,
        "eyJmYWtlIjoxfQ.eyJmYWtlIjoxfQ." + "fake" * 8,
    ],
)
def test_a_known_format_is_masked_without_the_network(key, monkeypatch):
    monkeypatch.delattr(socket, "socket")
    assert mask(f"401 for {key} (retry)") == f"401 for {MASK} (retry)"


def test_a_private_key_is_masked_even_in_part():
    lines = ["FAKEKEYLINE" * 3 + letter for letter in "abc"]
    block = "\n".join(
        ["-----BEGIN PRIVATE KEY-----", *lines, "FAKE==", "-----END PRIVATE KEY-----"]
    )
    assert "FAKE" not in mask(json.dumps(block)) + mask(block)
    assert mask(f" {lines[1]}\n+x = 1") == f" {MASK}\n+x = 1"


@pytest.mark.parametrize("line", ORDINARY.strip().split("\n"))
def test_ordinary_text_stays(line):
    remember(ORDINARY)
    assert mask(line) == line


def test_the_saved_studies_and_generated_scripts_stay():
    tests = Path(__file__).parent
    document = json.loads((tests / "storage/study-1.json").read_text())
    scripts = [file.read_text() for file in tests.glob("generate/golden/*")]
    assert masked(document) is document and masked(scripts) is scripts


def test_arguments():
    words = ["--token", "a b", "--image-key", "img", "key=x", "--use-auth-token", "data", "--token"]
    shown = ["--token", MASK, "--image-key", "img", f"key={MASK}", *words[5:]]
    assert mask_arguments(words) == shown


def test_a_secret_of_the_environment_is_masked_where_it_stands_bare(monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", "not-a-real-one")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "disabled")
    assert mask("not-a-real-one is disabled") == f"{MASK} is disabled"


def test_a_password_that_is_a_word_leaves_verdicts_and_knobs():
    mask_arguments(["--password", "faster"])
    assert masked({"verdict": "faster", "error": "denied: faster"}) == {
        "verdict": "faster",
        "error": f"denied: {MASK}",
    }


secrets = st.text(string.ascii_letters + string.digits + "_-", max_size=30).map(
    "FAKE0{}0FAKE".format
)
prose = st.text(string.ascii_lowercase + " \n.,()'\"", max_size=30)


@given(st.sampled_from(NAMED), secrets, prose, prose)
def test_a_secret_seen_once_is_masked_wherever_it_recurs(form, secret, before, after):
    masking._remembered.clear()
    data = masked({"error": [before + secret + after], "diff": form.format(secret), "steps": 3})
    assert secret not in json.dumps(data) and data["steps"] == 3


@given(st.lists(st.sampled_from(NAMED) | st.sampled_from(["x = 1", ""])), secrets, st.text())
def test_masking_keeps_lines_and_is_done_in_one_go(forms, secret, more):
    text = "\n".join([*(form.format(secret) for form in forms), more])
    assert mask(mask(text)) == mask(text) and mask(text).count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "piece", ["a", "aB3/", "token ", "key=", "token,", "http://a:", "'key': '"]
)
def test_a_long_line_is_masked_quickly(piece):
    began = time.process_time()
    mask(piece * (10_000 // len(piece)))
    assert time.process_time() - began < 2


def test_importing_needs_only_the_standard_library():
    code = "import sys, workbench.common.masking as m; m.mask('x')"
    code += "; print('detect_secrets' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_password_with_a_slash_is_masked():
    assert mask("postgresql://me:p/ss@w0rd@host/db") == f"postgresql://me:{MASK}@host/db"
    assert mask(url := "http://localhost:8000/users/me@example.com") == url
