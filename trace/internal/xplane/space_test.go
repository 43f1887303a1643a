package xplane

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/allocsim/allocsim/internal/infile"
)

var host = testPlane{Name: "/host:CPU", Stats: testStats{"vendor": "Nvidia"}, Lines: []testLine{
	{Start: 100, Events: []testEvent{{Name: "other", Time: 1}, {Name: "wanted", Time: 2, Duration: 5}}},
	{Start: 7, Events: []testEvent{{Name: "wanted", Time: 1, Stats: testStats{
		"text": "GPU_0_bfc", "signed": -3, "unsigned": uint64(math.MaxUint64), "share": 0.25,
	}}}},
}}

func read(file []byte) (space *xSpace, events []xEvent, err error) {
	if space, err = readSpace(bytes.NewReader(file)); err != nil {
		return nil, nil, err
	}
	err = space.readEvents(bytes.NewReader(file), []string{"wanted"}, func(e *xEvent) error {
		events = append(events, *e)
		events[len(events)-1].Stats = slices.Clone(e.Stats)
		return nil
	})
	return space, events, err
}

func TestEventsGetTheirNamesTimesAndStats(t *testing.T) {
	space, events, err := read(encode(testPlane{Name: "/device:GPU:0"}, host))
	require.NoError(t, err)
	assert.Equal(t, "Nvidia", space.Planes[1].Stats.Text("vendor"))
	require.Len(t, events, 2)
	assert.EqualValues(t, 102, events[0].Time)
	assert.EqualValues(t, 5, events[0].Duration)
	assert.EqualValues(t, 8, events[1].Time)
	assert.NotEqual(t, events[0].Line, events[1].Line)

	stats := events[1].Stats
	assert.Equal(t, "GPU_0_bfc", stats.Text("text"))
	unsigned, _ := stats.Int("unsigned")
	assert.Equal(t, uint64(math.MaxUint64), uint64(unsigned))
	for name, want := range map[string]float64{"share": 0.25, "signed": -3} {
		got, ok := stats.Float(name)
		assert.True(t, ok)
		assert.InDelta(t, want, got, 0)
	}
	_, ok := stats.Int("absent")
	assert.False(t, ok)
}

func TestEveryCutIsReported(t *testing.T) {
	file := encode(host)
	for length := 1; length < len(file); length++ {
		_, _, err := read(file[:length])
		var fault *infile.Fault
		require.ErrorAs(t, err, &fault, "cut at %d", length)
		require.ErrorContains(t, err, "cut off")
		require.LessOrEqual(t, fault.Offset, int64(length))
	}
}

func TestDamageIsLocated(t *testing.T) {
	for file, want := range map[string]string{
		"\x0a\x03\x12\x7f/": "byte 2: field 2 runs past the end",
		"\x0a\x01\x13":      "byte 2: the file is damaged",
		"\x08\x01":          "field 1 is a number where a profile has a message",
	} {
		_, _, err := read([]byte(file))
		assert.ErrorContains(t, err, want)
	}
}

func TestEmptyPartsAreBounded(t *testing.T) {
	many := func(tag byte) []byte { return bytes.Repeat([]byte{tag, 0}, 1<<20+1) }
	inPlane := func(body []byte) []byte { return protowire.AppendBytes([]byte{0x0a}, body) }
	for part, file := range map[string][]byte{"planes": many(0x0a), "notes": many(0x12), "lines": inPlane(many(0x1a)), "stats": inPlane(many(0x32))} {
		_, _, err := read(file)
		assert.ErrorContains(t, err, "no profile has more than", part)
	}
}

func TestDetect(t *testing.T) {
	assert.True(t, Detect(encode(host)))
	assert.True(t, Detect([]byte("\x0a\x7f\x08\x03\x12\x09/host:CPU")), "a plane with an id")
	for _, other := range []string{"", "\n", "\nop,id,size\n", "\n  {\n", "\x0a\x05\x12\x03abc"} {
		assert.False(t, Detect([]byte(other)), "%q", other)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(encode(host))
	f.Add([]byte("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\x7f"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, _, err := read(file); err != nil {
			var fault *infile.Fault
			require.ErrorAs(t, err, &fault)
			require.LessOrEqual(t, fault.Offset, int64(len(file)))
		}
	})
}
