"""`launchlint launches` shows what the analysis understood."""

import json

from launchlint.cli import main

SOURCE = """
    struct Job { int rows; cudaStream_t queue; };
    __global__ void leaf(float* v) {}
    __global__ void parent(float* v) { if (!threadIdx.x) leaf<<<2, 32, 0, cudaStreamTailLaunch>>>(v); }
    static void fill(float* v, int n) { leaf<<<(n + 255) / 256, 256>>>(v); }
    void f(float* v, int count, const Job& job) {
      fill(v, 1000);
      fill(v, count);
      for (int i = 0; i < 9; ++i)
        for (int j = 0; j < 9; ++j) parent<<<dim3(8, min(job.rows, 100)), 64, 4 * count, job.queue>>>(v);
    #if 0
      leaf<<<1, 1>>>(v);
    #endif
    }
"""


def test_json(project, capsys):
    project("a.cu", SOURCE)
    assert main(["launches", "--format", "json"]) == 0
    listing = json.loads(capsys.readouterr().out)
    keys = ("line", "kernel", "grid", "block", "shared", "stream", "loop_depth", "side")
    assert [[row[key] for key in keys] for row in listing["launches"]] == [
        [3, "leaf", [2, 1, 1], [32, 1, 1], 0, "tail launch", 0, "device"],
        [4, "leaf", ["(count + 255) / 256", 1, 1], [256, 1, 1], 0, "default", 0, "host"],
        [4, "leaf", [4, 1, 1], [256, 1, 1], 0, "default", 0, "host"],
        [9, "parent", [8, "min(job.rows, 100)", 1], [64, 1, 1], "4 * count", "job.queue", 2, "host"],
    ]
    assert listing["version"] == 1 and [gap["line"] for gap in listing["gaps"]] == [11]


def test_the_table_keeps_a_name_as_text_and_a_missing_file_is_trouble(project, capsys):
    project("[bold]a.cu", SOURCE)
    assert main(["launches", "[bold]a.cu", "absent.cu"]) == 2
    out, err = capsys.readouterr()
    assert out.splitlines()[3].split() == ["[bold]a.cu:4", "leaf", "4", "256", "0", "default", "0", "host"]
    assert "3 launches in 4 configurations." in out and "not analysed" in out and "absent.cu" in err
