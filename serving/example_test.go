package serving_test

import (
	"context"
	"fmt"
	"log"

	"github.com/allocsim/allocsim/serving"
)

// An order that evicts the blocks deepest in their requests first, so that system prompts stay.
func init() {
	serving.RegisterEviction(serving.Eviction{
		Name: "deepest", Summary: "the one farthest from the start of its prompt",
		New: func(int) serving.EvictionOrder {
			return serving.LowestFirst(func(b serving.Block) int64 { return -int64(b.Position) })
		},
	})
}

// The init function above has registered an order, which any SPEC can now name.
func ExampleRegisterEviction() {
	traffic, err := serving.Generate("chat:requests=500")
	if err != nil {
		log.Fatal(err)
	}
	for _, spec := range []string{"vllm", "vllm:eviction=deepest"} {
		policy, err := serving.ParsePolicy(spec)
		if err != nil {
			log.Fatal(err)
		}
		row, err := serving.Run(context.Background(), serving.Config{Traffic: traffic, Policy: policy, Pool: serving.Pool{Blocks: 4000}})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s reuses %.1f%% of a possible %.1f%%\n", row.Spec, 100**row.Reuse, 100**row.ReuseCeiling)
	}
	// Output:
	// vllm reuses 54.9% of a possible 69.4%
	// vllm:eviction=deepest reuses 55.6% of a possible 69.4%
}
