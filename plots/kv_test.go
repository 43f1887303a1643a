package plots

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/sim/result"
)

func TestEveryDrawsEveryCaseOfKVCaches(t *testing.T) {
	var folder result.Folder
	for i := range maxCases + 2 {
		var row result.KVRun
		row.Traffic, row.NumBlocks, row.TokenShare = fmt.Sprint("log", i), new(int64(100)), new(0.5)
		folder.Runs = append(folder.Runs, row.AsRun())
	}
	for every, want := range map[bool]int{false: maxCases, true: maxCases + 2} {
		figures, omitted, err := Options{Every: every}.Figures(&folder)
		require.NoError(t, err)
		assert.Len(t, figures, want)
		assert.Equal(t, every, len(omitted) == 0)
	}
}
