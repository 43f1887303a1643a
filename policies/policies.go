// Package policies holds the allocator policies, and the registry through which a policy from
// another module joins them.
//
// A policy only places blocks. It takes memory from the Driver, which enforces capacity and
// charges time; the simulator derives every common metric. A new policy is an options struct, a
// type with Alloc and Free, and a call of Register.
package policies

import (
	"errors"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/rmm"
	"github.com/allocsim/allocsim/policies/internal/torch"
	"github.com/allocsim/allocsim/policies/internal/xla"
)

// The interface of a policy. Package [api] documents every field and method.
type (
	// Policy is an allocator: a type with Alloc and Free.
	Policy = api.Policy
	// Request asks for a block.
	Request = api.Request
	// Placement says where a block lies.
	Placement = api.Placement
	// Block is a live block, where it now lies.
	Block = api.Block
	// Trimmer is a policy that can return idle memory to the driver.
	Trimmer = api.Trimmer
	// Reserver is a policy that tells reservations from allocations.
	Reserver = api.Reserver
	// Restorer is a policy that can resume from a recorded layout.
	Restorer = api.Restorer
	// Toucher is a policy that wants to know when a kernel uses a block.
	Toucher = api.Toucher
	// Reporter is a policy that has statistics of its own.
	Reporter = api.Reporter
	// Env is what a policy is given to work with.
	Env = api.Env
	// Driver gives out device memory and charges the host for each call.
	Driver = api.Driver
	// Host is the process around a policy: its clock, its pending frees and its copies.
	Host = api.Host
	// Definition describes a policy whose options are the struct O, for Register.
	Definition[O any] = api.Definition[O]
	// Traits are what results must say of a policy, and what the simulator must know.
	Traits = api.Traits
	// Stats are a policy's own statistics.
	Stats = api.Stats
	// ReservationStats are PJRT's statistics of reservations.
	ReservationStats = api.ReservationStats
	// BlockPoolStats counts the blocks of a pool of equal blocks.
	BlockPoolStats = api.BlockPoolStats
)

// ErrRejected marks a request that a policy refuses however much memory there is.
var ErrRejected = api.ErrRejected

func init() {
	Register(torch.CUDA)
	Register(torch.NPU)
	Register(xla.BFC)
	Register(rmm.Pool)
}

// isOutOfMemory tells a refusal for lack of memory from a fault.
func isOutOfMemory(err error) bool { return errors.Is(err, hw.ErrOutOfMemory) }
