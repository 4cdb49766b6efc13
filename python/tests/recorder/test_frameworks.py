"""Unchanged scripts of Hugging Face's Trainer, Lightning and DeepSpeed, on a CPU."""

import base64

import pytest
from recorded import (
    STEPS,
    Trace,
    free_port,
    python,
    record_script,
    write_script,
)


def test_the_hugging_face_trainer():
    body = """
        from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

        config = LlamaConfig(vocab_size=32, hidden_size=16, intermediate_size=24, num_hidden_layers=2,
                             num_attention_heads=2)
        row = torch.ones(8, dtype=torch.long)
        sample = {"input_ids": row, "labels": row, "attention_mask": torch.tensor([1] * 6 + [0] * 2)}
        arguments = TrainingArguments(
            "out", max_steps=8, per_device_train_batch_size=3, gradient_accumulation_steps=2, save_steps=4,
            dataloader_num_workers=1, report_to=[], use_cpu=True,
        )
        print(Trainer(LlamaForCausalLM(config), arguments, train_dataset=[sample] * 24).train().global_step)
    """
    done = record_script(body, HF_HUB_OFFLINE="1")
    assert done.stdout.endswith("8\n") and "RuntimeWarning" not in done.stderr
    trace = Trace("traces/rank0.json.gz")
    assert trace.steps == STEPS and trace.counts_in_steps("LlamaForCausalLM") == [2, 2, 2]
    # Two batches of three samples, each with eight tokens of which two are padding.
    assert trace.of_steps("tokens") == [48, 48, 48] and trace.of_steps("padding_tokens") == [12, 12, 12]


def test_lightning():
    done = record_script("""
        import lightning

        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = Net()

            def training_step(self, batch):
                return self.net(batch).sum()

            def validation_step(self, batch):
                return self.net(batch).sum()

            def configure_optimizers(self):
                optimizer = torch.optim.AdamW(self.parameters())
                return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]

        data = torch.utils.data.DataLoader([ids] * 16, None)
        trainer = lightning.Trainer(max_epochs=1, accumulate_grad_batches=2, accelerator="cpu",
                                    logger=False, enable_progress_bar=False)
        trainer.fit(Task(), data, data)
        print(trainer.global_step)
    """)
    assert done.stdout.endswith("8\n") and "RuntimeWarning" not in done.stderr
    trace = Trace("traces/rank0.json.gz")
    assert trace.steps == STEPS and trace.counts_in_steps("net") == [2, 2, 2]
    assert trace.of_steps("tokens") == [24, 24, 24]


@pytest.mark.parametrize("stage", [2, 3])
def test_deepspeed(stage):
    write_script(f"""
        import argparse, deepspeed

        parser = argparse.ArgumentParser()
        parser.add_argument("--local_rank", type=int, required=True)
        parser.parse_args()
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # Compiling it takes minutes.
        deepspeed.init_distributed("gloo")
        model = Net()
        groups = [dict(params=list(part.parameters())) for part in (model.embed, *model.layers)]
        zero = dict(stage={stage}, reduce_bucket_size=1000, allgather_bucket_size=1000)
        config = dict(train_micro_batch_size_per_gpu=2, gradient_accumulation_steps=2, zero_optimization=zero)
        engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(groups), config=config)
        for _ in range(14):
            engine.backward(engine(ids).sum())
            engine.step()
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
    """)
    launcher = ["-m", "deepspeed.launcher.launch", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    two_slots = base64.urlsafe_b64encode(b'{"localhost": [0, 1]}').decode()
    done = python(
        *launcher, f"--world_info={two_slots}", "--module", "rooftrace.record", "train.py", DS_ACCELERATOR="cpu"
    )
    assert done.returncode == 0 and "RuntimeWarning" not in done.stderr, done.stderr
    for rank in range(2):
        trace = Trace(f"traces/rank{rank}.json.gz")
        assert trace.steps == STEPS and trace.counts_in_steps("Net") == [2, 2, 2]
        assert trace.counts_in_steps("Optimizer.step#AdamW.step") == [3, 3, 3]
        assert trace.of_steps("tokens") == [24, 24, 24] and trace.sizes("layers.0.0") == (
            144 if stage == 3 else 288,
            288,
        )
