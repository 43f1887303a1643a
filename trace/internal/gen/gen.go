// Package gen makes synthetic traces. A trace is a function of its SPEC alone, the same on every
// platform, and is made again for each walk, so its length costs no memory.
package gen

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/random"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/model"
)

// revision is part of every hash. Raise it when a SPEC comes to mean other events.
const revision = 1

// workload is a generator's options, which know how to play themselves.
type workload interface {
	seed() int64
	// play must leave the options unchanged: several goroutines walk a trace at once.
	play(*emitter)
}

type seeded struct {
	Seed int64 `option:"seed" help:"seed of the random choices"`
}

func (s seeded) seed() int64 { return s.Seed }

// All lists the generators.
var All = []Generator{
	{"churn", "blocks with random sizes and lifetimes, at a steady number alive", newChurn},
	{"training", "a transformer's training steps, with a sequence length that varies", newTraining},
	{"kv-cache", "an inference server: requests arrive, and their caches grow token by token", newKVCache},
	{"adversarial", "Robson's worst case for allocators that never move a block", newAdversarial},
	{"convnet", "inference with a convolutional network, from its layer shapes", newConvnet},
}

// Generator is a kind of synthetic trace.
type Generator struct {
	Name, Summary string
	defaults      func() workload
}

// Options describes the generator's options, with their default values.
func (g Generator) Options() []options.Field { return options.Describe(g.defaults()) }

// Spec is a generator with checked options. A fault in one option is an *options.Error.
type Spec struct {
	name     string
	workload workload
	changed  []options.Setting
}

// Parse reads a SPEC such as "churn:seed=2,live=10000" without generating anything.
func Parse(spec string) (*Spec, error) {
	name, settings, err := options.ParseSpec(spec)
	if err != nil {
		return nil, fmt.Errorf("generator: %w", err)
	}
	var names []string
	for _, g := range All {
		if names = append(names, g.Name); g.Name != name {
			continue
		}
		w := g.defaults()
		if err := options.Apply(w, settings); err != nil {
			return nil, fmt.Errorf("generator %s: %w", name, err)
		}
		return &Spec{name: name, workload: w, changed: options.Changed(g.Options(), options.Describe(w))}, nil
	}
	return nil, fmt.Errorf("unknown generator %q: %s", name, suggest.Hint(name, names))
}

// String returns the shortest SPEC of the trace, which is also its name.
func (s *Spec) String() string { return options.FormatSpec(s.name, s.changed) }

// hash returns the trace's Header.Hash.
func (s *Spec) hash() string {
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, "generator", revision, s.name)
	for _, f := range options.Describe(s.workload) {
		_, _ = fmt.Fprintf(hash, "%s=%q\n", f.Key, f.Text)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// Generate makes the trace of a SPEC.
func Generate(spec string) (*model.Trace, error) {
	s, err := Parse(spec)
	if err != nil {
		return nil, err
	}
	header := &model.Header{Name: s.String(), Hash: s.hash(), Format: "generated", Seed: new(s.workload.seed()), Clock: model.HostClock}
	return model.New(header, s.source())
}

func (s *Spec) source() model.Source {
	seed := s.workload.seed()
	return input.Streamed(func(out *input.Batcher) error {
		s.workload.play(&emitter{Stream: random.New(seed, 0), gaps: random.New(seed, 1), Batcher: out})
		return nil
	})
}
