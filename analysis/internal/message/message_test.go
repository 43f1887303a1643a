package message

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

const (
	newWording = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 16.00 GiB of which 512.00 MiB is free. " +
		"Process 7 has 654.00 MiB memory in use. 15.00 GiB allowed; Of the allocated memory 10.00 GiB is allocated by PyTorch, " +
		"with 1024.00 MiB allocated in private pools (e.g., CUDA Graphs), and 4.00 GiB is reserved by PyTorch but unallocated.\n"
	traceback = `Traceback (most recent call last):
  File "C:\job\train.py", line 7, in step
  File "C:\venv\Lib\site-packages\torch\nn\linear.py", line 125, in forward
`
	chunks = `W bfc_allocator.cc:485] Allocator (GPU_0_bfc) ran out of memory trying to allocate 3.0KiB (rounded to 3072)requested by op MatMul
I bfc_allocator.cc:1075] Next region of size 4096
I bfc_allocator.cc:1095] InUse at 7f0000000000 of size 1536 by op dense/kernel action_count 3 step 0 next 1
I bfc_allocator.cc:1095] Free  at 7f0000000600 of size 2560 next 2
I bfc_allocator.cc:1075] Next region of size 2048
I bfc_allocator.cc:1095] Free  at 7f0000010000 of size 2048 next 3
I bfc_allocator.cc:1107] Sum Total of in-use chunks: 1.5KiB
I bfc_allocator.cc:1109] Total bytes in pool: 6144 memory_limit_: 8192 available bytes: 2048
Limit:  8192
InUse:  1536
MaxInUse:  4000
`
)

func read(t *testing.T, text string) *advice.Message {
	t.Helper()
	m, err := Read(strings.NewReader(text))
	require.NoError(t, err)
	return m
}

func TestPyTorchsWordings(t *testing.T) {
	const old = " out of memory. Tried to allocate 2.00 GiB (GPU 0; 16.00 GiB total capacity; 9.00 GiB already allocated; "
	for text, job := range map[string]model.Job{
		"CUDA" + old + "512.00 MiB free; 4.00 GiB cached)":                                                {OlderThan: model.Version{1, 10}},
		"HIP" + old + "512.00 MiB free; 15.00 GiB allowed; 13.00 GiB reserved in total by PyTorch)":       {OlderThan: model.Version{2, 1}, Vendor: model.AMD},
		"NPU" + old + "9.00 GiB current active; 512.00 MiB free; 13.00 GiB reserved in total by PyTorch)": {Vendor: model.Huawei},
		"XPU out of memory. Tried to allocate 2.00 GiB. GPU 1 has a total capacty of 16.00 GiB of which 512.00 MiB is free. Of the allocated memory " +
			"9.00 GiB is allocated by PyTorch, and 4.00 GiB is reserved by PyTorch but unallocated.": {AtLeast: model.Version{2, 1}, Vendor: model.Intel},
	} {
		m := read(t, text)
		assert.Equal(t, job, m.Job, text)
		assert.Equal(t, &advice.Parts{Live: 9 * units.GiB, Unseen: 4 * units.GiB}, m.Pool, text)
		assert.Equal(t, []units.Bytes{2 * units.GiB, 16 * units.GiB, 512 * units.MiB}, []units.Bytes{m.Request, m.DeviceBytes, *m.DeviceFree}, text)
	}
}

func TestAMessageReadsTheSameHoweverItWasCopied(t *testing.T) {
	want := read(t, newWording)
	require.Equal(t, &advice.Parts{Live: 9 * units.GiB, IdlePool: units.GiB, Unseen: 4 * units.GiB}, want.Pool)
	require.Equal(t, 15*units.GiB, want.Limit)
	utf16 := "\xff\xfe" + strings.Join(strings.Split(newWording, ""), "\x00") + "\x00"
	copies := []string{
		utf16, strings.ReplaceAll(newWording, " ", "\u00a0"), "\ufeff" + newWording, `{"level": "error", "text": "` + strings.TrimSpace(newWording) + `\n"}`,
		strings.ReplaceAll(newWording, "2.00", "\x1b[1;36m2.00\x1b[0m"), strings.ReplaceAll(newWording, ".00", ",00"),
		strings.ReplaceAll(newWording, "GiB ", "GiB\r\n> "), strings.Repeat("50%|###\r", 200_000) + newWording,
		newWording[strings.Index(newWording, "Tried"):],
	}
	for at := len("torch.OutOfMemoryError: C"); at < len(newWording); at++ {
		copies = append(copies, newWording[:at]+"\n"+newWording[at:])
	}
	for _, text := range copies {
		assert.Equal(t, want, read(t, text), "%.400q", text)
	}
}

func TestTheLastWholeErrorOfALogCounts(t *testing.T) {
	m := read(t, strings.Replace(newWording, "2.00 GiB", "1.50 GiB", 1)+traceback+newWording+"Root cause: CUDA out of memory. Tried to allocate 3.00 GiB\n")
	assert.Equal(t, []int{5, 2}, []int{m.Line, m.Errors})
	assert.Equal(t, 2*units.GiB, m.Request)
	assert.Equal(t, `C:\job\train.py:7 in step`, m.Source)
	assert.True(t, m.Job.Windows)
}

func TestAWrappedOpeningKeepsItsVendor(t *testing.T) {
	m := read(t, newWording+strings.Replace(newWording, "CUDA out of", "HIP out\n[rank0]: of", 1))
	assert.Equal(t, model.AMD, m.Job.Vendor)
	assert.Equal(t, []int{2, 2}, []int{m.Line, m.Errors})
}

func TestTheWorstRankOfALogCounts(t *testing.T) {
	asking := func(size string) string { return strings.Replace(newWording, "2.00 GiB", size, 1) }
	for _, log := range []string{
		"[rank0]: " + asking("9.00 GiB") + "[rank1]: " + asking("7.00 GiB") + "[rank0]: " + newWording,
		asking("9.00 GiB") + strings.Replace(asking("7.00 GiB"), "GPU 0", "GPU 1", 1) + newWording,
	} {
		m := read(t, log)
		assert.Equal(t, 7*units.GiB, m.Request, "rank 0 went on after its first error")
		assert.Equal(t, []int{2, 3, 2}, []int{m.Line, m.Errors, m.Ranks})
	}
}

func TestADumpsChunksCountOnlyIfTheyAddUp(t *testing.T) {
	m := read(t, chunks)
	assert.Equal(t, &advice.Parts{Live: 1536, Pinned: 2560, IdleCache: 2048}, m.Pool)
	assert.Equal(t, []units.Bytes{3072, 2560, 8192}, []units.Bytes{m.Request, *m.LargestHole, m.Limit})
	assert.Equal(t, []advice.Holder{{Source: new("dense/kernel"), Bytes: 1536, Blocks: 1}}, m.Holders)
	assert.Equal(t, "bfc:preallocate=false", m.Policy)
	assert.True(t, m.Job.TensorFlow)
	assert.Equal(t, m, read(t, strings.ReplaceAll(chunks, "\n", "\r")))

	lines := strings.SplitAfter(chunks, "\n")
	cut := read(t, strings.Join(lines[:3], "")+"...\n"+strings.Join(lines[6:], ""))
	assert.Equal(t, &advice.Parts{Live: 1536, Unseen: 4608}, cut.Pool)
	assert.Nil(t, cut.LargestHole)
	assert.Nil(t, read(t, strings.Join(lines[:4], "")).Pool)
}

func TestATextWithoutFiguresSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"step 1\nRuntimeError: CUDA error: out of memory":                                                  "line 2 speaks of running out of memory",
		"MPS backend out of memory (MPS allocated: 9.00 GiB). Tried to allocate 2.00 GiB on private pool.": "line 1 speaks",
		"ResourceExhaustedError: OOM when allocating tensor with shape[64,64] and type float":              "tf.profiler",
		"ResourceExhaustedError: failed to allocate memory [Op:AddV2]":                                     "TF_CPP_MIN_LOG_LEVEL",
		"all is well": advice.ErrNoMessage.Error(),
	} {
		_, err := Read(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzRead(f *testing.F) {
	for _, copyOf := range copiers {
		f.Add(copyOf(traceback + newWording))
		f.Add(copyOf(chunks))
	}
	f.Add("0: " + oldWording + "1: [rank1]: " + newWording + roundedTotals)
	f.Add("Out of memory while trying to allocate 99999999999999999999999 bytes")
	f.Add("| Allocated memory | 8000 MiB |")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := Read(strings.NewReader(text))
		if err != nil {
			return
		}
		require.Positive(t, min(int64(m.Request), int64(m.Line), int64(m.Ranks)))
		require.True(t, m.Line <= len(text) && m.Ranks <= m.Errors && utf8.ValidString(m.Source), "%+v", m)
		if p := m.Pool; p != nil {
			require.GreaterOrEqual(t, min(p.Live, p.Pinned, p.IdleCache, p.IdlePool, p.Unseen, m.Slack), units.Bytes(0))
		}
		again, _ := Read(strings.NewReader(text))
		require.Equal(t, m, again)
	})
}
