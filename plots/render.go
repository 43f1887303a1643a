package plots

import (
	"errors"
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
func (f Figure) WritePNG(w io.Writer) error { return f.write(w, pageWidth, canvas.WritePNG) }

// WriteSVG writes the figure as an SVG image that refers to no other file.
func (f Figure) WriteSVG(w io.Writer) error { return f.write(w, pageWidth, canvas.WriteSVG) }

// WritePDF writes the figure as a PDF with its fonts embedded. The figure is laid out for the width,
// so its type is as large in one column as in two.
func (f Figure) WritePDF(w io.Writer, width Width) error {
	if !(width >= OneColumn/2) {
		return fmt.Errorf("a figure cannot be %v points wide", width)
	}
	return f.write(w, vg.Length(width), canvas.WritePDF)
}

func (f Figure) write(w io.Writer, width vg.Length, format func(io.Writer, canvas.Page) error) error {
	if f.page.body == nil {
		return errors.New("the figure is empty: only one that Figures returned can be written")
	}
	return format(w, f.layOut(width))
}

func (f Figure) layOut(width vg.Length) canvas.Page {
	whole := f.page.layOut(f.Title, width)
	return canvas.Page{Width: width, Height: whole.height, Draw: whole.draw}
}
