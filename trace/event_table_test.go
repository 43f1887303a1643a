package trace_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

// The samples of version 1 must stay readable for ever: add to them, and never write them again.
func TestVersion1Samples(t *testing.T) {
	for _, path := range []string{"testdata/v1/events.csv", "testdata/v1/events.parquet"} {
		opened := mustOpen(t, path)
		assert.Equal(t, []string{
			"phase @100", "segment_alloc @110", "alloc =weights 4096 @120", "alloc 1 2048 @130", "compute @140", "compute @150",
			"free_complete in flight @160", "sync @1100", "free_request 1 @1110", "reserve kv 8192 @1120", "claim kv @1130",
			"reserve spare 64 @1140", "release spare @1150", "free_complete 1 @1160", "alloc huge 1099511627776 @1170",
			"free embedding @1180", "segment_map @1185", "segment_unmap @1186", "segment_free @1190", "empty_cache @1190", "phase @1200",
		}, outline(t, opened))
		assert.Equal(t, []trace.Block{
			{ID: "embedding", Address: 0x7f0000000000, Size: 1000, Held: 1024},
			{ID: "in flight", Address: 0x7f0000000400, Size: 500, Held: 512, Stream: 3, Pending: true},
		}, opened.Start.Blocks)
		assert.Equal(t, trace.HostClock, opened.Clock)
		assert.True(t, opened.Recorded.Addresses && opened.Recorded.Segments)
		assert.Equal(t, &trace.OOM{Size: units.TiB}, opened.Recorded.OOM)
		assert.Equal(t, units.Bytes(1000+4096+2048+8192+64), opened.Summary.PeakRequested)
		assert.Empty(t, opened.Warnings)

		events := spelled(t, opened)
		assert.Equal(t, "step 1", events[0].Detail.Name)
		assert.Equal(t, trace.Event{Op: trace.Alloc, Time: 120, Size: 4096, Address: 0x7f0000200000, Alignment: 256, Pinned: true}, events[2].Event)
		assert.Equal(t, trace.Event{Op: trace.Alloc, Time: 130, Size: 2048, Address: 0x7f0000201000, Stream: 0xffffffffffffff00, Pool: 2}, events[3].Event)
		assert.Equal(t, trace.Work{Name: `gemm<a, "b">`, Operations: 2e6, Bytes: 6144, Duration: 900, Occupancy: 37.5}, events[4].Detail)
		assert.Equal(t, []string{"=weights", "in flight"}, events[4].Touches)
		assert.Equal(t, trace.Work{Name: "upload", Kind: trace.CopyToDevice, Bytes: 2048}, events[5].Detail)
		assert.Equal(t, []string{"1", "embedding"}, events[5].Touches)
		assert.Equal(t, units.Nanos(940), events[7].Detail.Duration)
		assert.True(t, events[14].Failed)
		assert.Equal(t, trace.Pool(2), events[19].Pool)
	}
}

func TestAStreamIsANumberOrElseAName(t *testing.T) {
	names := []string{"7", "7 (copy)", "7 copy", "(copy)", "0x7 side", "#2", "0:1", "copy"}
	text := "op,id,size,stream\n"
	for _, name := range names {
		text += "alloc," + name + ",1KiB," + name + "\n"
	}
	streams := map[trace.Stream]bool{}
	for _, e := range spelled(t, openText(t, text+"alloc,again,1EiB,7 (copy)\nalloc,hex,1,0x7\n")) {
		streams[e.Stream] = true
	}
	assert.Len(t, streams, len(names))
	for name, words := range map[string]string{"-1": "is negative", "1.5": "is not a whole number", "#REF!": "is not a number"} {
		requireRefused(t, "op,id,size,stream\nalloc,a,1,"+name+"\n", `stream "`+name+`" `+words)
	}
}

func TestEventCSVRefusals(t *testing.T) {
	for rows, words := range map[string]string{
		"alloc,a,1\nfree,a\n\nfree,a":               `row 5: double free of id "a", which was already freed in row 3`,
		"alloc,a,1\nfree_request,a\nfree,a":         "row 4: free of id \"a\", which is waiting for its free to complete: a double free",
		"alloc,a,1\nfree,b,1":                       `row 3: free of unknown id "b"`,
		"alloc,7,1\nfree,07":                        `row 3: free of unknown id "07"`,
		"alloc,a,1\nalloc,a,2":                      `row 3: id "a" is still live: it was taken in row 2`,
		"alloc,a,1,,true\nfree,a":                   "row 3: free of id \"a\", whose alloc in row 2 failed",
		"alloc,a,1\nfree_complete,a":                "a free_request must come first",
		"alloc,a,1\nclaim,a":                        "only a reservation",
		"reserve,a,1\nfree,a":                       "a claim or a release must come first",
		"reserve,a,1,,true":                         `row 2: failed "true" is only for an alloc`,
		"alloc,a,-5":                                `row 2: size "-5" is negative`,
		"alloc,a,9223372036854775807":               "is too large",
		"alloc,a,99999999999999999999999":           "overflows",
		"alloc,a,1.5":                               "is not a whole number",
		"alloc,a,":                                  "row 2: size is missing",
		"alloc,a,n/a":                               `size "n/a" is not a number`,
		"alloc,a,1,024":                             `row 2: size "1" is followed by "024", as if a number were split`,
		"alloc,a,4M":                                "ambiguous",
		"alloc,,1":                                  "row 2: id is missing",
		"aloc,a,1":                                  `did you mean "alloc"?`,
		"alloc,a,1,20\nalloc,b,1,10":                "row 3: time runs backwards, from 20 to 10",
		"alloc,a,1\nlive,b,1":                       "row 3: live rows must come before",
		"live,a,1\nlive,a,1":                        `row 3: id "a" is still live`,
		"compute,,,,,ghost":                         `row 2: buffers names id "ghost", which is not live`,
		"compute,,,,,,fft":                          `row 2: kind "fft" is unknown`,
		"segment_alloc,,0":                          "needs a size above 0",
		"alloc,a,1,,,,,surplus":                     "row 2: it has 8 cells",
		"alloc,\"a,1\nfree,a\nalloc,b,1\nalloc,c,1": "row 2: a quote is opened and never closed",
	} {
		requireRefused(t, "op,id,size,time_ns,failed,buffers,kind\n"+rows+"\n", words)
	}
	requireRefused(t, "op,id,size_mb\nalloc,a,1\n", `column "size" is missing`)
	requireRefused(t, "op,id,size,Size\nalloc,a,1,2\n", "both stand for size")
	requireRefused(t, "op,id,size\nalloc,a,1\nfree,ghost,", "unknown id")
}

func TestEventCSVWarnings(t *testing.T) {
	for _, c := range []struct {
		text, words string
		want        []string
	}{
		{"op,id,size\nalloc,z,0\nalloc,a,1\nfree,z\nalloc,z,0\n", "zero bytes were left out (2 in all, the first at row 2)", []string{"alloc a 1"}},
		{"op,id,size,stream\nalloc,a,1,0\nalloc,b,10", "cut off and was left out (row 3)", []string{"alloc a 1"}},
		{"op,id,size\nalloc,a,1\nalloc,b,", "cut off", []string{"alloc a 1"}},
		{"op,id,size\nalloc,a,1\nall", "cut off", []string{"alloc a 1"}},
		{"op,id,size\nalloc,ab,1\nfree,a", "cut off", []string{"alloc ab 1"}},
		{"op,id,size\nalloc,a,1\nalloc,\"b", "cut off", []string{"alloc a 1"}},
		{"op,id,size\nalloc,a,1\nfree,a,2\n", "Sizes that differ", []string{"alloc a 1", "free a"}},
		{"op,id,size,time_us\nalloc,a,1,5\n", `"time_us" is ignored`, []string{"alloc a 1"}},
		{"op,id,size,stream\nalloc,a,1\nalloc,b,4,194\n", "split at its commas", []string{"alloc a 1", "alloc b 4"}},
		{"op;id;size\nalloc;a;1,024\n", "In column size, a mark that could", []string{"alloc a 1024"}},
		{"op,id,size\nalloc,a,1.16E+10\n", "lost digits", []string{"alloc a 11600000000"}},
	} {
		opened := openText(t, c.text)
		assert.Equal(t, c.want, outline(t, opened), c.text)
		require.Len(t, opened.Warnings, 1, c.text)
		assert.Contains(t, opened.Warnings[0], c.words)
	}
}

func TestEventCSVDefaults(t *testing.T) {
	opened := openText(t, strings.Join([]string{
		"op,id,size,stream,time_ns,notes,start",
		"alloc,a,1,copy", "alloc,b,2,default,500", "Empty Cache", "free,a,,,700.4", "alloc,a,3,copy", "free,a,,0", "free,b",
	}, "\n"))
	assert.Equal(t, []string{
		"alloc a 1 @500", "alloc b 2 @500", "empty_cache @500", "free a @700", "alloc a 3 @700", "free a @700", "free b @700",
	}, outline(t, opened))
	events := spelled(t, opened)
	copyStream := events[0].Stream
	assert.NotZero(t, copyStream)
	assert.Equal(t, []trace.Stream{0, copyStream, copyStream, 0}, []trace.Stream{events[1].Stream, events[3].Stream, events[4].Stream, events[5].Stream})
	assert.Empty(t, opened.Warnings)
	assert.Equal(t, trace.NoClock, openText(t, "op,id,size,time_ns\nalloc,a,1,\n").Clock)
}
