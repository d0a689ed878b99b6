import pytest

from leap_core import InputError
from leap_core.errors import Unavailable
from leap_paper.datasets.dialogue import folds, invented_dialogues, read_dialogues

HEADER = "tweet_id,author_id,inbound,text,in_response_to_tweet_id"


def read(tmp_path, *lines):
    (tmp_path / "twcs.csv").write_text("\n".join([HEADER, *lines]))
    return read_dialogues(tmp_path / "twcs.csv")


def test_a_thread_is_rebuilt_in_order_up_to_the_second_reply(tmp_path):
    (dialogue,) = read(
        tmp_path,
        "4,UPSHelp,False,@7 Found it &amp; sent it https://t.co/x,3.0",
        "6,UPSHelp,False,@7 Welcome,5",
        '1,7,True,"@UPSHelp Where,\nis it?",',
        "3,7,True,NA,2",
        "5,7,True,Thanks,4",
        "2,UPSHelp,False,@7 Which one?,1",
        "9,OtherFirm,False,Try us,1",
    )
    assert dialogue.turns == ("Customer: Where, is it?", "Agent: Which one?", "Customer: NA")
    assert dialogue.reply == "Found it & sent it"


def test_missing_tweets_and_loops_neither_stop_nor_double_a_thread(tmp_path):
    found = read(
        tmp_path,
        "1,7,True,First half,",
        "2,sainsburys,False,One,1",
        "4,7,True,Second half,3",
        "5,sainsburys,False,Two,4",
        "6,sainsburys,False,To nobody,99",
        "7,8,True,Round,8",
        "8,sprintcare,False,And round,7",
    )
    assert sorted(dialogue.company for dialogue in found) == ["sainsburys", "sprintcare"]


def test_a_wrong_or_absent_file_says_what_is_needed(tmp_path):
    (tmp_path / "other.csv").write_text("a,b\n1,2")
    with pytest.raises(InputError, match="in_response_to_tweet_id"):
        read_dialogues(tmp_path / "other.csv")
    with pytest.raises(Unavailable, match="Kaggle"):
        read_dialogues()


def test_every_thread_is_in_one_fold_and_every_company_in_all():
    dialogues = invented_dialogues()
    parts = folds(dialogues, 3, seed=0)
    assert sorted(d.hash for part in parts for d in part) == sorted(d.hash for d in dialogues)
    assert all(len({d.company for d in part}) == 2 for part in parts)
    assert parts != folds(dialogues, 3, seed=1)
