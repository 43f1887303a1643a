// Command own is liballocsim with one more policy. It uses only what another module can.
package main

import (
	_ "github.com/allocsim/allocsim/live/pytorch"
	"github.com/allocsim/allocsim/policies"
)

type regions struct{ policies.Driver }

func (r regions) Alloc(request policies.Request) (policies.Placement, error) {
	address, err := r.Driver.Alloc(request.Size)
	return policies.Placement{Address: address, Size: request.Size}, err
}

func (r regions) Free(b policies.Block) { r.Driver.Free(b.Address) }

func init() {
	policies.Register(policies.Definition[struct{}]{
		Name: "own", Summary: "a region for each block",
		New: func(env policies.Env, _ struct{}) (policies.Policy, error) { return regions{env.Driver}, nil },
	})
}

func main() {}
