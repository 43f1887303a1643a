package hw

import (
	"slices"
	"strings"
)

// Basis says how far a figure can be trusted.
type Basis string

// The bases, strongest first.
const (
	Measured  Basis = "measured"
	Published Basis = "published"
	Assumed   Basis = "assumed"
)

var bases = []Basis{Measured, Published, Assumed}

// Figure is one figure of a profile, with its provenance.
type Figure struct {
	// Key is the figure's dotted key in a profile's file, such as "memory.bandwidth".
	Key string `json:"key"`
	// Value is the figure as TOML.
	Value string `json:"value"`
	Basis Basis  `json:"basis"`
	// Source says how it was measured, where it is published, or why it is assumed.
	Source string `json:"source"`
}

// TimeBasis returns the weakest basis among the figures that modelled time rests on: the costs of
// calls, and for a trace with compute events the achieved rates too.
func (p *Profile) TimeBasis(withCompute bool) Basis {
	keys := keysOf("costs")
	if withCompute {
		keys = append(keys, "memory.achieved_bandwidth", "memory.host_link", "compute.achieved_operations")
		if p.SRAM != nil {
			keys = append(keys, "sram.bandwidth")
		}
	}
	return p.weakest(keys)
}

// PowerBasis returns the weakest basis among the figures of the power model.
func (p *Profile) PowerBasis() Basis {
	keys := []string{"power.idle", "power.memory", "power.compute", "power.limit"}
	if p.SRAM != nil {
		keys = append(keys, "power.sram")
	}
	return p.weakest(keys)
}

// weakest counts a figure that the profile leaves out as assumed.
func (p *Profile) weakest(keys []string) Basis {
	rank := 0
	for _, key := range keys {
		i := slices.IndexFunc(p.Figures, func(f Figure) bool { return f.Key == key })
		if i < 0 {
			return Assumed
		}
		rank = max(rank, slices.Index(bases, p.Figures[i].Basis))
	}
	return bases[rank]
}

// keysOf returns the dotted keys of a section.
func keysOf(section string) []string {
	var keys []string
	for _, f := range fieldsOf(&Profile{}, &SRAM{}) {
		if strings.HasPrefix(f.key, section+".") {
			keys = append(keys, f.key)
		}
	}
	return keys
}
