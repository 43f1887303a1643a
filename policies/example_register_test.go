package policies_test

import (
	"context"
	"fmt"
	"log"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

type guardOptions struct {
	Guard units.Bytes `option:"guard" help:"unused bytes above each block"`
}

// guarded gives each block a region of its own with room to spare, as a debugging allocator does.
type guarded struct {
	driver  policies.Driver
	guard   units.Bytes
	regions map[trace.Slot]units.Address
}

func (g *guarded) Alloc(r policies.Request) (policies.Placement, error) {
	region, err := g.driver.Alloc(r.Alignment + r.Size + g.guard)
	if err != nil {
		return policies.Placement{}, err
	}
	g.regions[r.Slot] = region
	return policies.Placement{Address: region.RoundUp(r.Alignment), Size: r.Size}, nil
}

func (g *guarded) Free(b policies.Block) { g.driver.Free(g.regions[b.Slot]) }

func init() {
	policies.Register(policies.Definition[guardOptions]{
		Name:     "guarded",
		Summary:  "a region for each block, with a gap above it",
		Defaults: guardOptions{Guard: 4 * units.KiB},
		New: func(env policies.Env, o guardOptions) (policies.Policy, error) {
			return &guarded{driver: env.Driver, guard: o.Guard, regions: map[trace.Slot]units.Address{}}, nil
		},
	})
}

// A registered policy is named like any other, with its options.
func ExampleRegister() {
	spec, err := policies.Parse("guarded:guard=1MiB")
	if err != nil {
		log.Fatal(err)
	}
	recording, err := trace.Open("../scenarios/traces/gpt2_train.default.pickle.zst", trace.Options{})
	if err != nil {
		log.Fatal(err)
	}
	record, err := sim.Run(context.Background(), sim.Config{Trace: recording, Policy: spec, Check: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(record.Run.Spec, record.Run.Status)
	// Output: guarded:guard=1MiB ok
}
