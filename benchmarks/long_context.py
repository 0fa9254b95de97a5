"""Memory and prompt size over a 200 MB corpus, the cost of an iteration by input size, and batched sub-calls."""

import itertools
import json
import os
import statistics
import subprocess
import time

import dspy
from dspy.utils import DummyLM
from orchestrator import PROGRAM, scripted_model
from support.model import Say, call

from fleet_rlm import Fleet, LocalSandboxInterpreter
from fleet_rlm.runtime.agent.signatures import SummarizeLongDocument

LINE = "All work and no play makes for a very dull haystack, as every reader of this line knows by now, café.\n"
NEEDLE = "The vault opens at dawn."


def corpus(files):
    with scripted_model() as (model, folder):
        (folder / "corpus").mkdir()
        for number in range(files):
            with (folder / f"corpus/{number}.txt").open("w") as file:
                file.writelines(LINE for _ in range(200_000_000 // files // len(LINE.encode())))
                file.write(NEEDLE if number == files - 1 else "")
        name = f"corpus/{files - 1}.txt"
        steps = [f"read({name!r}, 1, 5000)"] * 12 + ["grep('vault')"]
        steps.append(f"SUBMIT(answer='At dawn.', citations=[dict(path={name!r}, quote={NEEDLE!r})])")
        model.play(*(call("python", code=code) for code in steps))
        started = time.perf_counter()
        child = subprocess.Popen(
            [PROGRAM, "ask", "When?", folder / "corpus"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0 and NEEDLE in model.seen[-1].last
        largest = max(len(json.dumps(request.body)) for request in model.seen)
        seconds = time.perf_counter() - started
    return (
        f"200 MB in {files} files: {usage.ru_maxrss / 1024:.0f} MB, largest request {largest:,} bytes, {seconds:.1f} s"
    )


def iteration(megabytes):
    """Stock `dspy.RLM` with the text as an input: the median time from one `execute` to the next."""
    times = []

    class Timed(LocalSandboxInterpreter):
        def execute(self, code, variables=None):
            times.append(time.perf_counter())
            return super().execute(code, variables)

    codes = ["print(len(document))"] * 15 + ["SUBMIT(key_points=[], summary='')"]
    lm = DummyLM([{"plan": "Look.", "code": code} for code in codes], adapter=dspy.ChatAdapter())
    with scripted_model(), dspy.context(lm=lm, adapter=dspy.ChatAdapter()):
        dspy.RLM(SummarizeLongDocument, interpreter_factory=Timed)(document="hay\n" * 250_000 * megabytes, focus="")
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    return f"An iteration at {megabytes} MB: {statistics.median(gaps) * 1000:.1f} ms; the first, {gaps[0]:.2f} s"


def batch():
    with scripted_model(FLEET_RLM_BATCH_CONCURRENCY="16") as (model, folder):
        (folder / "a.txt").write_text(LINE)
        model.refuse = lambda seen: None if "tools" in seen.body else (time.sleep(1), Say(text="Yes."))[1]
        timed = "import time; t = time.time(); said = llm_query_batched(['Well?'] * 64); t = time.time() - t"
        model.play(call("python", code=f"{timed}; assert said == ['Yes.'] * 64; SUBMIT(answer=str(t), citations=[])"))
        seconds = float(Fleet().ask("Well?", [folder / "a.txt"]).answer)
    return f"64 sub-calls of 1 s, 16 at once: {seconds:.2f} s, {seconds / 4:.2f} times the ideal"


if __name__ == "__main__":
    for measure in (lambda: corpus(200), lambda: corpus(1), batch, lambda: iteration(2), lambda: iteration(200)):
        print(measure(), flush=True)
