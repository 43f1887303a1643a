package plots

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
)

// look is how a series is drawn. Shapes repeat what colours say, for print in grey.
type look struct {
	colour color.NRGBA
	dashes []vg.Length
	shape  shape
	hollow bool
}

func nthLook(n int) look {
	dashes := [][]vg.Length{nil, {4, 1.5}, {1.2, 1.2}}
	return look{
		colour: seriesInks[n%len(seriesInks)],
		dashes: dashes[n/len(seriesInks)%len(dashes)],
		shape:  shape(n % int(cross)),
	}
}

var (
	backdrop  = look{colour: paleInk}
	reference = look{colour: ink, dashes: []vg.Length{3, 2}}
	failure   = look{colour: ink, shape: cross}
)

// palette gives each policy one look in all figures.
type palette map[string]look

func newPalette(subjects []*subject, s *study.Study) palette {
	p := palette{}
	add := func(runs []*study.Row) {
		for _, r := range runs {
			if _, known := p[r.Label]; !known {
				p[r.Label] = nthLook(len(p))
			}
		}
	}
	// The runs that are drawn most often get the looks that differ most.
	for _, subject := range subjects {
		add(subject.shown)
	}
	add(s.Runs)
	return p
}

func (p palette) lookOf(r *study.Row) look {
	l := p[r.Label]
	l.hollow = !r.Ordinary()
	return l
}

// firstSpareInk is where, among seriesInks, the colours of series that are not policies start.
const firstSpareInk = 6

// looksOf keeps the policies' own looks if the series are policies. Any other series start with
// the looks that policies get last, so as not to pass for them.
func (p palette) looksOf(series []study.Series) []look {
	own := !slices.ContainsFunc(series, func(s study.Series) bool { return p[s.Label].colour.A == 0 })
	looks := make([]look, len(series))
	for i, s := range series {
		if looks[i] = p[s.Label]; !own {
			looks[i] = nthLook((i + firstSpareInk) % len(seriesInks))
		}
	}
	return looks
}
