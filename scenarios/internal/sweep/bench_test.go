package sweep

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/units"
)

// BenchmarkWrite is a sweep of short runs, where decoding and storing weigh most.
func BenchmarkWrite(b *testing.B) {
	grid := &Grid{Policies: specs(b, "torch", "tlsf", "buddy", "best-fit", "bfc")}
	for _, name := range []string{"churn", "gpt2_train", "llama_lora", "resnet50_train"} {
		grid.Sources = append(grid.Sources, Source{Path: testenv.Root("scenarios", "traces", name+".default.pickle.zst")})
	}
	for i := range 8 {
		grid.Capacities = append(grid.Capacities, parse.CapacityChoice{Size: units.Bytes(26+2*i) * units.GiB})
	}
	for _, jobs := range []int{1, 2} {
		b.Run(fmt.Sprintf("jobs=%d", jobs), func(b *testing.B) {
			for b.Loop() {
				_, err := Write(b.Context(), grid, Folder{Dir: b.TempDir()}, Options{Jobs: jobs})
				require.NoError(b, err)
			}
		})
	}
}
