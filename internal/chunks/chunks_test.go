package chunks

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/units"
)

type piece struct {
	id     ID
	extent units.Extent
	region int
}

func TestAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table Table[int]
	var twin []piece
	beside := func(i, j int) ID {
		if j < 0 || j >= len(twin) || twin[j].region != twin[i].region {
			return None
		}
		return twin[j].id
	}
	for step := range 3000 {
		i := random.IntN(max(len(twin), 1))
		switch action := random.IntN(10); {
		case len(twin) == 0 || action == 0:
			region := units.Extent{Address: units.Address(step) << 30, Size: units.GiB}
			twin = append(twin, piece{table.Add(region, step+1), region, step + 1})
		case action < 5 && len(twin) < 40 && twin[i].extent.Size > 1:
			whole := twin[i].extent
			size := 1 + units.Bytes(random.Int64N(int64(whole.Size-1)))
			rest := units.Extent{Address: whole.Address.Add(size), Size: whole.Size - size}
			twin[i].extent.Size = size
			twin = slices.Insert(twin, i+1, piece{table.Split(twin[i].id, size), rest, twin[i].region})
		case action < 8 && beside(i, i+1) != None:
			table.Merge(twin[i].id)
			twin[i].extent.Size += twin[i+1].extent.Size
			twin = slices.Delete(twin, i+1, i+2)
		case action >= 8:
			table.Remove(twin[i].id)
			twin = slices.Delete(twin, i, i+1)
		}
		for j, p := range twin {
			want := Chunk[int]{p.extent.Address, p.extent.Size, beside(j, j-1), beside(j, j+1), p.region}
			if got := *table.At(p.id); got != want {
				require.Equal(t, want, got, "step %d", step)
			}
		}
		require.Zero(t, *table.At(None))
	}
	require.Less(t, len(table.chunks), 100, "IDs are used again")
}
