package message

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/units"
)

const (
	oldWording = "RuntimeError: CUDA out of memory. Tried to allocate 1024.00 MiB (GPU 0; 15.78 GiB total capacity; " +
		"10.21 GiB already allocated; 512.75 MiB free; 13.90 GiB reserved in total by PyTorch)\n"
	// roundedTotals is a dump as recent releases of JAX write it.
	roundedTotals = `W1225 03:05:54.466066     766 bfc_allocator.cc:598] Allocator (GPU_0_bfc) ran out of memory trying to allocate 3.82GiB (rounded to 4102031360) from the lower end requested by op 
I1225 03:05:54.466168     766 bfc_allocator.cc:1425] Next region of size 2147483648
I1225 03:05:54.466611     766 bfc_allocator.cc:1447] InUse at 352200000 of size 1610612736 tag lower allocation_annotation xla.execute{executable=jit_add} next 120
I1225 03:05:54.466622     766 bfc_allocator.cc:1447] Free  at 3b2200000 of size 536870912 tag lower next 18446744073709551615
I1225 03:05:54.466668     766 bfc_allocator.cc:1475] Sum Total of in-use chunks: 1.50GiB
I1225 03:05:54.466670     766 bfc_allocator.cc:1477] Allocator memory summary: pool size 2.00GiB, pool limit 5.25GiB
Limit:                         5.25GiB
InUse:                         1.50GiB
MaxInUse:                      1.83GiB
`
)

func eachLine(text string, change func(line string) string) (all string) {
	for line := range strings.Lines(text) {
		all += change(strings.TrimSuffix(line, "\n")) + "\n"
	}
	return all
}

func labelled(label, text string) string {
	return eachLine(text, func(line string) string { return label + line })
}

func inJSON(value any) string {
	text, _ := json.MarshalIndent(map[string]any{"text": value}, "", " ")
	return string(text)
}

func coloured(text string) string {
	return regexp.MustCompile(`\d[\d.]*`).ReplaceAllString(text, "\x1b[1;36m\x1b[K$0\x1b[0m")
}

// copiers are the ways in which a text reaches us with its lines whole.
var copiers = map[string]func(string) string{
	"clean":             func(text string) string { return text },
	"with colours":      coloured,
	"with lost escapes": func(text string) string { return strings.NewReplacer("\x1b[K", "", "\x1b", "").Replace(coloured(text)) },
	"with shown escapes": func(text string) string {
		return strings.NewReplacer("\x1b[K", "", "\x1b", "^[").Replace(coloured(text))
	},
	"in JSON":             func(text string) string { return inJSON(strings.ReplaceAll(text, "\n", "\r\n")) },
	"in JSON twice":       func(text string) string { return inJSON(inJSON(text)) },
	"in a notebook":       func(text string) string { return inJSON(slices.Collect(strings.Lines(coloured(text)))) },
	"with tabs":           func(text string) string { return regexp.MustCompile(`  +`).ReplaceAllString(text, "\t") },
	"on one line":         func(text string) string { return strings.ReplaceAll(text, "\n", " ") },
	"after unknown times": func(text string) string { return labelled("1767225600000,", text) },
	"after line numbers":  func(text string) string { return labelled("12 ", text) },
}

func TestEveryCopyGivesTheSameError(t *testing.T) {
	for _, text := range []string{traceback + newWording, oldWording, chunks, roundedTotals} {
		want := read(t, text)
		require.NotNil(t, want.Pool)
		for name, copyOf := range copiers {
			got := read(t, copyOf(text))
			got.Line = want.Line
			assert.Equal(t, want, got, name)
		}
	}
}

func TestWrappedLinesGiveTheSameFigures(t *testing.T) {
	wrappers := []func(line string, width int) []string{plaintext.Wrap, func(line string, width int) (parts []string) {
		for part := range slices.Chunk([]byte(line), width) {
			parts = append(parts, string(part))
		}
		return parts
	}}
	for _, text := range []string{newWording, oldWording, chunks, roundedTotals} {
		want := read(t, text)
		for width := 40; width <= 132; width += 4 {
			for _, wrap := range wrappers {
				wrapped := eachLine(text, func(line string) string { return strings.Join(wrap(line, width), "\n") })
				for _, label := range []string{"", "2026-01-01T10:11:12.5Z ", " 3: ", "[rank3]: ", "trainer-1  | ", "(Worker pid=12) ", "│ ", "    12\t"} {
					got := read(t, labelled(label, wrapped))
					got.Line, got.Source, got.Job = want.Line, want.Source, want.Job
					require.Equal(t, want, got, labelled(label, wrapped))
				}
			}
		}
	}
}

func TestThePlaceThatRichPutsAfterALineIsNoPartOfIt(t *testing.T) {
	assert.Equal(t, read(t, oldWording), read(t, strings.Replace(oldWording, " MiB", "   train.py:12  \n        MiB", 1)))
}

// A copy that cannot be put right gives no figure of the pool, rather than a wrong one.
func TestABrokenCopyIsNeverMisread(t *testing.T) {
	for _, text := range []string{newWording, oldWording, chunks, roundedTotals} {
		want := read(t, text)
		var broken []string
		for at := range len(text) {
			broken = append(broken, text[:at])
		}
		for width := 40; width <= 132 && want.FromTorch; width++ {
			broken = append(broken, labelled("step 12 ", strings.Join(plaintext.Wrap(text, width), "\n")))
		}
		for _, copied := range broken {
			got, err := Read(strings.NewReader(copied))
			if err != nil {
				continue
			}
			require.InDelta(t, int64(want.Request), int64(got.Request), float64(got.Slack), copied)
			require.Contains(t, []units.Bytes{0, want.Limit}, got.Limit, copied)
			require.Contains(t, []units.Bytes{0, want.DeviceBytes}, got.DeviceBytes, copied)
			if got.Pool != nil {
				require.Equal(t, want.Pool, got.Pool, copied)
				require.Equal(t, want.DeviceFree, got.DeviceFree, copied)
				require.True(t, !want.FromTorch || got.Limit == want.Limit, copied)
			}
		}
	}
}

func TestTheMixedDumpsOfTwoTasksStayApart(t *testing.T) {
	worse := strings.Split(roundedTotals, "\n")
	var log string
	for i, line := range strings.Split(chunks, "\n") {
		log += fmt.Sprintf("0: %s\n1: %s\n", line, worse[min(i, len(worse)-1)])
	}
	m := read(t, log)
	assert.Equal(t, &advice.Parts{Live: 1536 * units.MiB, Pinned: 512 * units.MiB}, m.Pool)
	assert.Equal(t, []advice.Holder{{Source: new("xla.execute{executable=jit_add}"), Bytes: 1536 * units.MiB, Blocks: 1}}, m.Holders)
	assert.Equal(t, []int{2, 2}, []int{m.Line, m.Ranks})
}

func TestALongDumpCountsEachChunkOnce(t *testing.T) {
	const count = 5000
	total := strconv.Itoa(count * 512)
	m := read(t, "ran out of memory trying to allocate 512B\nNext region of size "+total+"\n"+
		strings.Repeat("I] InUse at 7f00 of size 256 by op conv action_count 1 next 1\nI] Free at 7f01 of size 256 next 2\n", count)+
		"Limit: "+total+"\nInUse: "+strconv.Itoa(count*256)+"\n")
	assert.Equal(t, &advice.Parts{Live: count * 256, Pinned: count * 256}, m.Pool)
	assert.Equal(t, []advice.Holder{{Source: new("conv"), Bytes: count * 256, Blocks: count}}, m.Holders)
}
