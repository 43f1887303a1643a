package plots

import (
	"fmt"
	"io"

	"gonum.org/v1/plot/vg"

	"github.com/allocsim/allocsim/plots/internal/canvas"
)

// Width is the width of a figure in a paper, in points.
type Width float64

// The widths of a two-column paper.
const (
	OneColumn  = Width(3.25 * vg.Inch)
	TwoColumns = Width(pageWidth)
)

// WritePNG writes the figure as a PNG image.
func (f Figure) WritePNG(w io.Writer) error { return canvas.WritePNG(w, f.layOut(pageWidth)) }

// WriteSVG writes the figure as an SVG image that refers to no other file.
func (f Figure) WriteSVG(w io.Writer) error { return canvas.WriteSVG(w, f.layOut(pageWidth)) }

// WritePDF writes the figure as a PDF with its fonts embedded. The figure is laid out for the width,
// so its type is as large in one column as in two.
func (f Figure) WritePDF(w io.Writer, width Width) error {
	if !(width >= OneColumn/2) {
		return fmt.Errorf("a figure cannot be %v points wide", width)
	}
	return canvas.WritePDF(w, f.layOut(vg.Length(width)))
}

func (f Figure) layOut(width vg.Length) canvas.Page {
	whole := f.page.layOut(f.Title, width)
	return canvas.Page{Width: width, Height: whole.height, Draw: whole.draw}
}
