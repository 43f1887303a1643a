package trace_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

func TestLifetimesAreHalfOpen(t *testing.T) {
	opened := openText(t, "id,lower,upper,size,alignment\nlate,3,9,4,64\nearly,1,3,4,\nlong,1,9,2,\nearly,9,10,1,\n")
	assert.Equal(t, []string{
		"alloc early 4 @1", "alloc long 2 @1", "free early @3", "alloc late 4 @3",
		"free late @9", "free long @9", "alloc early 1 @9", "free early @10",
	}, outline(t, opened))
	assert.Equal(t, units.Bytes(6), opened.Summary.PeakRequested)
	assert.Equal(t, uint32(64), spelled(t, opened)[3].Alignment)
	assert.Equal(t, trace.TickClock, opened.Clock)
	assert.Equal(t, "lifetime-csv", opened.Format)
	assert.Empty(t, opened.Warnings)
}

func TestLifetimeWarnings(t *testing.T) {
	for text, words := range map[string]string{
		"buffer_id,begin,end,size\na,1,2,4\nb,2,2,4\n":                "last live step",
		"id,lower,upper,size,offset\na,1,3,4,0\nb,2,3,4,\n":           "offset fixes no address",
		"id,lower,upper,size,hint\na,1,3,4,-1\nb,2,3,4,8\n":           "hint is not followed (row 3)",
		"id,lower,upper,size,gaps\na,1,3,4,1-2\nb,2,3,4,\n":           "gaps",
		"id,lower,upper,size\na,1,3,4\nb,2,3,4\nc,2,2,4\n":            "never live",
		"id,lower,upper,size\na,1,3,4\nb,2,3,4\nc,2,3,0\n":            "zero bytes",
		"id,lower,upper,size\na,1,3,4\nb,2,3,4\nc,2":                  "cut off",
		"id,lower,upper,size\na,1,3,4\nb,2,3,4\nTotal,3,6,8\n":        "totals",
		"id,lower,upper,size,alignmnt\na,1,3,4,256\nb,2,3,4,256\n\n ": "alignmnt",
	} {
		opened := openText(t, text)
		assert.Equal(t, []string{"alloc a 4 @1", "alloc b 4 @2", "free a @3", "free b @3"}, outline(t, opened), text)
		require.Len(t, opened.Warnings, 1, text)
		assert.Contains(t, opened.Warnings[0], words)
	}
}

func TestLifetimeRefusals(t *testing.T) {
	for rows, words := range map[string]string{
		"a,5,3,4":                   `row 2: upper "3" is below lower`,
		"a,0,3,-4":                  `row 2: size "-4" is negative`,
		"a,,3,4":                    "row 2: lower is missing",
		"a,0.5,3,4":                 "not a whole number",
		"a,0,9223372036854775807,4": "too far",
		"a,0,3,4\na,2,5,4":          `row 3: id "a" is still live`,
	} {
		requireRefused(t, "id,lower,upper,size\n"+rows+"\n", words)
	}
	requireRefused(t, "id,lower,size\na,0,4\n", `column "upper" is missing`)
}

func TestMessagesNameColumnsAsTheFileDoes(t *testing.T) {
	for row, words := range map[string]string{
		"a,0,9223372036854775807,4": `row 2: end "9223372036854775807" is too far from 0`,
		"a,5,3,4":                   `end "3" is below Start, 5`,
		"a,0,3,-4":                  `Size (bytes) "-4" is negative`,
		",0,3,4":                    "buffer is missing",
	} {
		requireRefused(t, "buffer,Start,end,Size (bytes)\n"+row+"\n", words)
	}
}

func TestPublicTablesHaveTheirPeaks(t *testing.T) {
	peaks := map[string]units.Bytes{
		"C.1048576.csv": 1_039_360, "D.1048576.csv": 986_112, "J.1048576.csv": 989_184, "input.12.csv": 12,
		"iopddl-G_1.csv": 3_030_937_746, "iopddl-S_1.csv.zst": 1_498_635_932, "iopddl-Y_1.csv.zst": 497_261_190_115,
		"somas-resnet50.csv": 1_515_472_556, "rmm_adaptor_test_log.txt": 1024,
	}
	for _, set := range "ABEFGHIK" {
		peaks[string(set)+".1048576.csv"] = 1_048_576
	}
	for _, folder := range []string{"minimalloc", "idealloc", "rmm"} {
		for _, path := range testenv.SharedGlob(t, "public/"+folder+"/*") {
			assert.Equal(t, peaks[filepath.Base(path)], mustOpen(t, path).Summary.PeakRequested, path)
		}
	}
}
