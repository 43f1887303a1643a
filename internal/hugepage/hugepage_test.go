package hugepage

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExtendKeepsWhatWasThereAndZeroesTheRest(t *testing.T) {
	type odd [3]int64
	var table []odd
	for length := 1; length < 400_000; length += length/3 + 1 {
		before := len(table)
		table = Extend(table, length)
		require.Len(t, table, length)
		for i := range table {
			if want := (odd{int64(i)}); i >= before && table[i] == (odd{}) {
				table[i] = want
			} else if table[i] != want {
				t.Fatalf("element %d of %d is %v", i, length, table[i])
			}
		}
	}
	require.Equal(t, []odd{{0}, {1}, {}}, Extend(table[:2], 3))
}
