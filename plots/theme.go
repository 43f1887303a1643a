package plots

import (
	"image/color"
	"math"
	"slices"

	xfont "golang.org/x/image/font"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/internal/study"
)

func rgb(hex uint32) color.NRGBA {
	return color.NRGBA{R: uint8(hex >> 16), G: uint8(hex >> 8), B: uint8(hex), A: 255}
}

var (
	ink       = rgb(0x1f2328)
	mutedInk  = rgb(0x59636e)
	paleInk   = rgb(0xb4bbc3)
	wash      = rgb(0xdfe3e8)
	gridInk   = rgb(0xe9ecef)
	paper     = rgb(0xffffff)
	liveInk   = rgb(0x1b4577)
	unusedInk = rgb(0xfbc66b)

	// Okabe and Ito's colours without their yellow, which is faint on white, then some of Paul Tol's,
	// then enough others for every run that a figure names to have its own.
	seriesInks = []color.NRGBA{
		rgb(0x0072b2), rgb(0xe69f00), rgb(0x009e73), rgb(0xd55e00), rgb(0xcc79a7), rgb(0x56b4e9),
		rgb(0x332288), rgb(0x999933), rgb(0x882255), rgb(0x444444), rgb(0x44aa99), rgb(0xee3377),
		rgb(0x117733), rgb(0x8c510a), rgb(0xaa4499), rgb(0x7fc241), rgb(0xcc3311), rgb(0x9c8ade),
		rgb(0x004d5c), rgb(0xff9d9a), rgb(0x7a00e6), rgb(0x8795a1), rgb(0xd9c400), rgb(0x00c8d7),
	}
)

func textStyle(size vg.Length, colour color.Color) text.Style {
	return text.Style{
		Color:   colour,
		Font:    font.Font{Typeface: "Liberation", Variant: "Sans", Size: size},
		YAlign:  -0.41, // centres the small letters, not the box
		Handler: plot.DefaultTextHandler,
	}
}

func bold(style text.Style) text.Style {
	style.Font.Weight = xfont.WeightBold
	return style
}

func aligned(style text.Style, x text.XAlignment) text.Style {
	style.XAlign = x
	return style
}

var (
	titleText = bold(textStyle(11, ink))
	labelText = textStyle(8.5, ink)
	smallText = textStyle(7.5, ink)
	noteText  = textStyle(8, mutedInk)
)

// blend goes from one colour to another as share goes from 0 to 1.
func blend(from, to color.NRGBA, share float64) color.NRGBA {
	mix := func(a, b uint8) uint8 {
		return uint8(math.Round(float64(a) + (float64(b)-float64(a))*min(max(share, 0), 1)))
	}
	return color.NRGBA{R: mix(from.R, to.R), G: mix(from.G, to.G), B: mix(from.B, to.B), A: 255}
}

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
	p, count := palette{}, 0
	add := func(runs []*study.Row) {
		for _, r := range runs {
			if _, known := p[r.Label]; !known {
				p[r.Label], count = nthLook(count), count+1
			}
			if _, known := p[r.Name()]; !known {
				p[r.Name()] = p[r.Label]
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
