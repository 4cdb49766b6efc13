"""Each step has its own count of tokens, and generation its prefills and decodes."""

import os
import re
import warnings
from pathlib import Path

import pytest
import rooftrace
import torch
from recorded import Net, Trace, record_script, train
from rooftrace._recording import tokens
from torch.utils.checkpoint import checkpoint


def test_a_teacher_and_its_student_share_their_tokens(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", os.path.abspath("home"))
    models = [Net(), Net()]
    with rooftrace.record("~/traces", models) as recorder:
        for _ in range(7):
            for model in models:
                model(torch.zeros(2, 6, dtype=torch.int64))
            recorder.step()
    assert recorder.path == Path("home/traces/rank0.json.gz").absolute()
    assert Trace(recorder.path).metadata["tokens_per_step"] == 12


def analysed(question, path="traces"):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rooftrace.TraceWarning)
        return getattr(rooftrace.open(path), question)().to_dict()


def padding_note():
    notes = [note["message"] for note in analysed("summary")["diagnostics"] if note["code"] == "padding_counted"]
    return notes[0] if notes else None


def integers(*shape):
    return torch.zeros(shape, dtype=torch.int64)


@pytest.mark.parametrize(
    ("named", "shape"),
    [
        ({"image": torch.rand(4, 3, 8, 8), "labels": integers(4)}, None),
        ({"image": torch.rand(4, 3, 8, 8), "labels": integers(4, 8, 8)}, None),
        ({"attention_mask": integers(2, 9), "decoder_input_ids": integers(2, 1)}, (2, 1)),
        ({"attention_mask": integers(2, 9), "inputs_embeds": torch.rand(2, 5, 16)}, (2, 5)),
        ({"x": torch.rand(9, 4), "edge_index": integers(2, 50)}, None),
        ({"input_ids": integers(7)}, (7,)),
    ],
)
def test_masks_and_labels_are_no_tokens(named, shape):
    assert tokens.input_shape(named) == shape


def test_each_step_has_its_own_count():
    model = Net()
    lengths = iter(range(1, 8))
    train(model, call=lambda _: model(integers(2, next(lengths))))
    rows = analysed("steps")["rows"]
    assert [row["tokens"] for row in rows] == [8, 10, 12]
    assert [row["tokens_per_s"] for row in rows] == pytest.approx(
        [row["tokens"] / row["span_us"] * 1e6 for row in rows]
    )


@pytest.mark.parametrize("is_in_training_mode", [True, False])
def test_evaluation_and_recomputation_add_no_tokens_to_a_training_step(is_in_training_mode):
    model = Net().train(is_in_training_mode)

    def call(ids):
        with torch.no_grad():
            model(integers(5, 5))
        return checkpoint(model, ids, use_reentrant=False)

    assert Trace(train(model, call=call).path).of_steps("tokens") == [12, 12, 12]


GENERATE = """
        from transformers import LlamaConfig, LlamaForCausalLM
        config = LlamaConfig(vocab_size=32, hidden_size=16, intermediate_size=24, num_hidden_layers=2,
                             num_attention_heads=2)
        model = LlamaForCausalLM(config).eval()
        prompts = torch.ones(2, 20, dtype=torch.long)
        for _ in range(2):
            model.generate(prompts, attention_mask=prompts, min_new_tokens=4, max_new_tokens=4, pad_token_id=0)
"""


def test_generation_has_prefills_and_decodes():
    # Steps 3, 4 and 5 are the last decode of one generate(), and the prefill and first decode of the next.
    done = record_script(GENERATE)
    rows = analysed("steps")["rows"]
    assert [(row["kind"], row["tokens"], row["requests"]) for row in rows] == [
        ("decode", 2, 2),
        ("prefill", 40, 2),
        ("decode", 2, 2),
    ]
    decode = next(kind for kind in analysed("summary")["step_kinds"] if kind["kind"] == "decode")
    assert decode["tokens_per_s"] == pytest.approx(4e6 / (rows[0]["span_us"] + rows[2]["span_us"]))
    # On a busy machine, a pause in the first decode looks like a cold start, which the screen leaves out.
    assert re.search(r"^Decode( ×2)?, 2 tokens: ", done.stderr, re.MULTILINE), done.stderr


def test_a_step_that_holds_a_whole_generation_is_mixed():
    model = Net().eval()
    with torch.no_grad(), rooftrace.record("traces", model, warmup=0, steps=1, summary=False) as recorder:
        for length in (9, 1, 1):
            model(integers(2, length))
        recorder.step()
    trace = Trace(recorder.path)
    assert trace.of_steps("kind") == ["mixed"] and trace.of_steps("tokens") == [22]


class Masked(Net):
    def forward(self, input_ids, attention_mask):
        return super().forward(input_ids)


def test_padding_is_counted_and_said_to_be():
    model = Masked()
    mask = torch.tensor([[1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0]])
    trace = Trace(train(model, call=lambda ids: model(ids, mask)).path)
    assert trace.of_steps("tokens") == [12, 12, 12] and trace.of_steps("padding_tokens") == [3, 3, 3]
    assert "25%" in padding_note() and trace.counts["aten::count_nonzero"] == 0


def test_padding_is_unknown_if_the_mask_was_filled_again():
    model = Masked()
    mask = integers(2, 6)
    trace = Trace(train(model, call=lambda ids: model(input_ids=ids, attention_mask=mask.fill_(1))).path)
    assert trace.of_steps("padding_tokens")[0] is None and "any padding" in padding_note()


def test_given_tokens_are_taken_as_they_are():
    train(Net(), tokens_per_step=5)
    assert [row["tokens"] for row in analysed("steps")["rows"]] == [5, 5, 5] and padding_note() is None


def test_an_encoder_is_the_prefill_of_its_decoder():
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(vocab_size=32, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, decoder_start_token_id=0)
    model = T5ForConditionalGeneration(config).eval()
    with rooftrace.record("traces", model, warmup=0, steps=1, summary=False) as recorder:
        model.generate(torch.ones(2, 20, dtype=torch.long), min_new_tokens=4, max_new_tokens=4)
        recorder.step()
    trace = Trace(recorder.path)
    assert trace.of_steps("kind") == ["mixed"] and trace.of_steps("tokens") == [2 * 20 + 2 * 4]
