package canvas

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io"
	"math"
	"strings"
	"time"

	"codeberg.org/go-pdf/fpdf"
	xdraw "golang.org/x/image/draw"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/internal/study"
)

// WritePDF writes a page as a PDF with its fonts embedded.
func WritePDF(w io.Writer, page Page) error {
	doc := fpdf.NewCustom(&fpdf.InitType{UnitStr: "pt", Size: fpdf.SizeType{Wd: page.Width.Points(), Ht: page.Height.Points()}})
	// The same figure must give the same bytes.
	doc.SetCatalogSort(true)
	doc.SetCreationDate(time.Unix(0, 0).UTC())
	doc.SetModificationDate(time.Unix(0, 0).UTC())
	doc.AddPage()
	doc.SetLineJoinStyle("round")
	canvas := &pdfCanvas{doc: doc, height: page.Height, fonts: map[string]bool{}, widths: map[int]bool{}}
	page.Draw(draw.NewCanvas(canvas, page.Width, page.Height))
	return doc.Output(w)
}

// pdfCanvas replaces the library's, which garbles all but ASCII. It draws only what our figures
// have: straight lines, opaque colours, text and images.
type pdfCanvas struct {
	doc    *fpdf.Fpdf
	height vg.Length
	fonts  map[string]bool
	// widths are those of the images so far. fpdf orders images by width alone, so the file is the
	// same each time only if no two are equal.
	widths map[int]bool
}

// place undoes fpdf's flip of the page, so that points and transformations are PDF's own.
func (c *pdfCanvas) place(p vg.Point) (x, y float64) { return p.X.Points(), (c.height - p.Y).Points() }

func (c *pdfCanvas) SetLineWidth(width vg.Length) { c.doc.SetLineWidth(width.Points()) }

func (c *pdfCanvas) SetLineDash(dashes []vg.Length, offset vg.Length) {
	c.doc.SetDashPattern(study.Map(dashes, vg.Length.Points), offset.Points())
}

func (c *pdfCanvas) SetColor(colour color.Color) {
	r, g, b, _ := colour.RGBA()
	for _, set := range []func(r, g, b int){c.doc.SetDrawColor, c.doc.SetFillColor, c.doc.SetTextColor} {
		set(int(r>>8), int(g>>8), int(b>>8))
	}
}

func (c *pdfCanvas) Rotate(angle float64) {
	sin, cos := math.Sincos(angle)
	c.doc.Transform(fpdf.TransformMatrix{A: cos, B: sin, C: -sin, D: cos})
}

func (c *pdfCanvas) Translate(by vg.Point) {
	c.doc.Transform(fpdf.TransformMatrix{A: 1, D: 1, E: by.X.Points(), F: by.Y.Points()})
}

func (c *pdfCanvas) Scale(x, y float64)  { c.doc.Transform(fpdf.TransformMatrix{A: x, D: y}) }
func (c *pdfCanvas) Push()               { c.doc.TransformBegin() }
func (c *pdfCanvas) Pop()                { c.doc.TransformEnd() }
func (c *pdfCanvas) Stroke(path vg.Path) { c.paint(path, "D") }
func (c *pdfCanvas) Fill(path vg.Path)   { c.paint(path, "F") }

func (c *pdfCanvas) paint(path vg.Path, style string) {
	for _, step := range path {
		switch step.Type {
		case vg.MoveComp:
			c.doc.MoveTo(c.place(step.Pos))
		case vg.CloseComp:
			c.doc.ClosePath()
		default:
			c.doc.LineTo(c.place(step.Pos))
		}
	}
	if len(path) > 0 {
		c.doc.DrawPath(style)
	}
}

func (c *pdfCanvas) FillString(face font.Face, at vg.Point, text string) {
	name := face.Name()
	if !c.fonts[name] {
		var file bytes.Buffer
		_, err := face.Face.WriteSourceTo(nil, &file)
		c.doc.SetError(err)
		c.doc.AddUTF8FontFromBytes(name, "", file.Bytes())
		c.fonts[name] = true
	}
	c.doc.SetFont(name, "", face.Font.Size.Points())
	x, y := c.place(at)
	c.doc.Text(x, y, strings.Map(func(r rune) rune {
		if glyph, _ := face.Face.GlyphIndex(nil, r); glyph == 0 {
			return '□'
		}
		return r
	}, text))
}

func (c *pdfCanvas) DrawImage(area vg.Rectangle, picture image.Image) {
	size := picture.Bounds()
	for c.widths[size.Dx()] {
		size.Max.X++
	}
	c.widths[size.Dx()] = true
	stretched := image.NewRGBA(size)
	xdraw.NearestNeighbor.Scale(stretched, size, picture, picture.Bounds(), xdraw.Src, nil)
	var file bytes.Buffer
	c.doc.SetError((&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&file, stretched))
	name, options := fmt.Sprint("image", size.Dx()), fpdf.ImageOptions{ImageType: "png"}
	c.doc.RegisterImageOptionsReader(name, options, &file)
	x, y := c.place(vg.Point{X: area.Min.X, Y: area.Max.Y})
	c.doc.ImageOptions(name, x, y, area.Size().X.Points(), area.Size().Y.Points(), false, options, 0, "")
}
