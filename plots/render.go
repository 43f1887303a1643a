package plots

import (
	"fmt"
	"image"
	"image/png"
	"io"
	"math"
	"strings"

	xdraw "golang.org/x/image/draw"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"
)

const dotsPerInch = 180

// WritePNG writes the figure as a PNG image.
func (f Figure) WritePNG(w io.Writer) error {
	page := f.page.layOut(f.Title, pageWidth)
	canvas := vgimg.NewWith(vgimg.UseWH(pageWidth, page.height), vgimg.UseDPI(dotsPerInch))
	page.draw(draw.New(pngCanvas{canvas}))
	return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, canvas.Image())
}

// pngCanvas copies images without the library's smoothing, which is slow and blurs thin blocks.
type pngCanvas struct{ *vgimg.Canvas }

func (c pngCanvas) DrawImage(area vg.Rectangle, picture image.Image) {
	_, height := c.Size()
	dots := func(l vg.Length) int { return int(math.Round(l.Dots(dotsPerInch))) }
	to := image.Rect(dots(area.Min.X), dots(height-area.Max.Y), dots(area.Max.X), dots(height-area.Min.Y))
	xdraw.NearestNeighbor.Scale(c.Image(), to, picture, picture.Bounds(), xdraw.Src, nil)
}

// svgRepairs mends the library's output. Each pattern holds a quotation mark, which the library
// escapes in text, so none can match a user's name.
var svgRepairs = strings.NewReplacer(
	// The fallbacks have the same widths.
	`"font-family:Liberation Sans;`, `"font-family:Liberation Sans,Arial,Helvetica,sans-serif;`,
	`"data:image/jpg;`, `"data:image/png;`,
	`<image x="`, `<image preserveAspectRatio="none" x="`,
	`<svg width="`, `<svg stroke-linejoin="round" width="`,
)

// WriteSVG writes the figure as an SVG image that refers to no other file.
func (f Figure) WriteSVG(w io.Writer) error {
	page := f.page.layOut(f.Title, pageWidth)
	canvas := &svgCanvas{Canvas: vgsvg.New(pageWidth, page.height)}
	c := draw.New(canvas)
	fillBox(c, paper, vg.Point{}, c.Max)
	page.draw(c)
	var svg strings.Builder
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	_, err := svgRepairs.WriteString(w, canvas.withTextLengths(svg.String()))
	return err
}

// svgCanvas notes the width of each text. A viewer that has only a wider font would otherwise run
// labels into the data.
type svgCanvas struct {
	*vgsvg.Canvas
	widths []vg.Length
}

func (c *svgCanvas) FillString(face font.Face, at vg.Point, text string) {
	c.widths = append(c.widths, face.Width(text))
	c.Canvas.FillString(face, at, text)
}

func (c *svgCanvas) withTextLengths(svg string) string {
	var out strings.Builder
	for _, width := range c.widths {
		before, after, _ := strings.Cut(svg, `<text x="`)
		fmt.Fprintf(&out, `%s<text textLength="%.1f" lengthAdjust="spacingAndGlyphs" x="`, before, width.Points())
		svg = after
	}
	return out.String() + svg
}
