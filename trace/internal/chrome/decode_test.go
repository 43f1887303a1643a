package chrome

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/units"
)

func op(name string, start, length int, dims, values string) string {
	if values != "" {
		values = `,"Concrete Inputs":` + values
	}
	return fmt.Sprintf(`{"ph":"X","cat":"cpu_op","name":"aten::%s","pid":1,"tid":1,"ts":%d,"dur":%d,`+
		`"args":{"Input type":["c10::Half","c10::Half","c10::Half"],"Input Dims":%s%s}}`, name, start, length, dims, values)
}

// launch is a call on thread tid at the given time, and the kernel that it starts.
func launch(tid, at, length int) string {
	return fmt.Sprintf(`{"ph":"X","cat":"kernel","name":"k","ts":%d,"dur":%d,"args":{"device":0,"correlation":%d}},`+
		`{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":1,"tid":"%d","ts":%d,"dur":1,"args":{"correlation":%[3]d}}`,
		at+1000, length, at, tid, at)
}

func document(events ...string) string { return `{"traceEvents":[` + strings.Join(events, ",") + `]}` }

func read(t *testing.T, events ...string) *profile {
	t.Helper()
	profile, err := decode(strings.NewReader(document(events...)), infile.Limits{Nesting: 200})
	require.NoError(t, err)
	return profile
}

func operations(p *profile) (counts []int64) {
	for _, w := range p.Work {
		counts = append(counts, w.Operations)
	}
	return counts
}

func TestOperatorCosts(t *testing.T) {
	const qkv = `[2,3,8,4],[2,3,8,4],[2,3,8,4]`
	const conv = `["","","","[2, 2]","[1, 1]","[1]","%s","[1, 1]","2"]`
	for _, c := range []struct {
		name, dims, values   string
		operations, elements int64
	}{
		{"mm", `[[2,3],[3,5]]`, "", 2 * 2 * 3 * 5, 6 + 15 + 10},
		{"addmm_", `[[5],[2,3],[3,5],[],[]]`, "", 2 * 2 * 3 * 5, 5 + 6 + 15 + 10},
		{"bmm", `[[7,2,3],[7,3,5]]`, "", 7 * 2 * 2 * 3 * 5, 7 * (6 + 15 + 10)},
		{"mv", `[[2,3],[3]]`, "", 2 * 2 * 3, 6 + 3 + 2},
		{"_scaled_dot_product_flash_attention", "[" + qkv + "]", "", 2 * 6 * 64 * 8, 4 * 192},
		{"_scaled_dot_product_flash_attention", "[" + qkv + "]", `["","","","0.","True"]`, 2 * 6 * 36 * 8, 4 * 192},
		{"_scaled_dot_product_efficient_attention_backward", "[[2,3,8,4]," + qkv + "]", "", 2 * 6 * 64 * 20, 8 * 192},
		// 4 to 6 channels in 2 groups, 8x8 to 4x4; then transposed, 8x8 to 16x16.
		{"convolution", `[[1,4,8,8],[6,2,3,3]]`, fmt.Sprintf(conv, "False"), 2 * 96 * 18, 256 + 108 + 96},
		{"convolution", `[[1,4,8,8],[4,3,3,3]]`, fmt.Sprintf(conv, "True"), 2 * 256 * 27, 256 + 108 + 1536},
		{"convolution_backward", `[[1,6,4,4],[1,4,8,8],[6,2,3,3]]`, `["","","","","","","","False","","","[False, True, True]"]`, 2 * 96 * 18, 460},
		{"convolution_backward", `[[1,6,4,4],[1,4,8,8],[6,2,3,3]]`, "", 4 * 96 * 18, 920},
		{"convolution", `[[1,4,8,8],[6,2,3,3]]`, "", 0, 0},
		{"mm", `null`, "", 0, 0},
		{"mm", `[[1e300,1e300],[1e300,0]]`, "", 0, 0},
	} {
		w := read(t, op(c.name, 10, 10, c.dims, c.values), launch(1, 12, 3)).Work[0]
		assert.Equal(t, c.operations, w.Operations, "%v", c)
		assert.EqualValues(t, 2*c.elements, w.Bytes, "%v", c)
		assert.Equal(t, c.operations == 0, w.Uncounted, "%v", c)
	}
}

func TestOnlyTheInnermostOperatorCountsAndItsKernelsShare(t *testing.T) {
	const dims = `[[10],[10,10],[10,10]]`
	p := read(t, op("addmm", 30, 20, dims, ""), op("addmm", 10, 50, dims, ""),
		launch(1, 15, 9), launch(1, 32, 1), launch(2, 33, 9), launch(1, 34, 2), launch(1, 70, 9))
	assert.Equal(t, []int64{0, 666, 0, 1334, 0}, operations(p), "a cast, a share, another thread, a share, a later kernel")
	assert.Equal(t, 16*units.Microsecond, p.Work[0].Launch)
}

func TestOldConvolutionsTakeTheirOutputFromTheBackwardPass(t *testing.T) {
	p := read(t, op("convolution", 10, 10, `[[1,4,8,8],[6,4,3,3]]`, ""), launch(1, 12, 1),
		op("cudnn_convolution_backward", 30, 30, `[[1,4,8,8],[1,6,4,4],[6,4,3,3]]`, ""),
		op("cudnn_convolution_backward_input", 31, 5, `[]`, ""), launch(1, 32, 1),
		op("cudnn_convolution_backward_weight", 41, 5, `[]`, ""), launch(1, 42, 1))
	assert.Equal(t, []int64{2 * 96 * 36, 2 * 96 * 36, 2 * 96 * 36}, operations(p))
}

func TestPhasesAreStepsOrElseOutermostAnnotations(t *testing.T) {
	note := func(name string, start, length int) string {
		return fmt.Sprintf(`{"ph":"X","cat":"user_annotation","name":%q,"ts":%d,"dur":%d}`, name, start, length)
	}
	names := func(p *profile) (names []string) {
		for _, phase := range p.Phases {
			names = append(names, phase.Name)
		}
		return names
	}
	assert.Equal(t, []string{"a\"b", "c"}, names(read(t, note("c", 20, 5), note("inner", 2, 3), note("a\"b", 1, 10))))
	assert.Equal(t, []string{"ProfilerStep#1"}, names(read(t, note("train", 0, 99), note("ProfilerStep#1", 2, 3))))
}

func TestOccupancy(t *testing.T) {
	for args, want := range map[string]float64{
		`"est. achieved occupancy %":38`:                       38,
		`"est. achieved occupancy %":-99,"warps per SM":"inf"`: 0,
		`"est. achieved occupancy %":-99,"warps per SM":640`:   0,
		`"est. achieved occupancy %":0,"warps per SM":0.25`:    100.0 / 256,
	} {
		p, err := decode(strings.NewReader(`{"traceEvents":[{"ph":"X","cat":"kernel","ts":1,"dur":1,"args":{`+args+`}}],`+
			`"deviceProperties":[{"id":0,"warpSize":32,"maxThreadsPerMultiprocessor":2048}]}`), infile.Limits{Nesting: 200})
		require.NoError(t, err)
		assert.InDelta(t, want, p.Work[0].Occupancy, 1e-12, args)
	}
}

func TestTimesKeepEveryNanosecond(t *testing.T) {
	for text, want := range map[string]units.Nanos{
		"1623212388426902.001": 1623212388426902001, "7.5": 7500, "7.0006": 7001, "1.5e3": 1500000, "-2": -2000,
	} {
		got, err := parseMicros("ts", []byte(text))
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "NaN", "1e30", "99999999999999999", "soon"} {
		_, err := parseMicros("ts", []byte(text))
		assert.Error(t, err, text)
	}
}

func TestOneValueIsBounded(t *testing.T) {
	long := strings.Repeat("a", int(3*longestValue))
	for _, text := range []string{document(`{"name":"` + long + `"}`), `{"traceName":"` + long + `"}`} {
		_, err := decode(strings.NewReader(text), infile.Limits{Nesting: 200})
		assert.ErrorIs(t, err, errLongValue)
	}
	_, err := decode(strings.NewReader(document(`{"args":`+strings.Repeat("[", 20000))), infile.Limits{Nesting: 200})
	assert.ErrorContains(t, err, "nests deeper than 200")
}

func FuzzRead(f *testing.F) {
	f.Add(document(op("addmm", 10, 10, `[[5],[2,3],[3,5]]`, ""), launch(1, 12, 3)))
	f.Add(document(op("convolution", 10, 10, `[[1,4,8,8],[6,2,3,3]]`, `["","","","[0]","[1]","[1]","True","[1]","2"]`), launch(1, 12, 3)))
	f.Add(document(op("convolution_backward", 10, 10, `[[1,6,4],[1,4,8],[6,2,3]]`, ""), launch(1, 12, 3)))
	f.Add(document(op("_scaled_dot_product_flash_attention", 10, 10, `[[1,1,2,2],[1,1,2,2],[1,1,2,2]]`, ""), launch(1, 12, 3)))
	f.Fuzz(func(t *testing.T, text string) {
		profile, err := decode(strings.NewReader(text), infile.Limits{Nesting: 200})
		if err != nil {
			var fault *infile.Fault
			require.ErrorAs(t, err, &fault)
			return
		}
		for _, w := range profile.Work {
			require.True(t, w.Operations >= 0 && w.Bytes >= 0 && w.End >= w.Start && w.Occupancy >= 0 && w.Occupancy <= 100, "%+v", w)
		}
	})
}
