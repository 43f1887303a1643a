package scaling

import (
	"math"

	"github.com/allocsim/allocsim/units"
)

// point is a request's size at one scale.
type point struct{ scale, size float64 }

// law gives a request's size at the scale n as constant + linear·n + square·n².
type law struct{ constant, linear, square float64 }

func (l law) at(n float64) float64 { return l.constant + n*(l.linear+n*l.square) }

func (l law) sizeAt(scale int) units.Bytes {
	return units.Bytes(max(math.Round(l.at(float64(scale))), 1))
}

// tolerance is the share of a size by which a law may miss it, as padding and headers make it do.
const tolerance = 0.01

func (l law) explains(points []point) bool {
	for _, p := range points {
		if math.Abs(l.at(p.scale)-p.size) > tolerance*p.size {
			return false
		}
	}
	return true
}

func line(p, q point) law {
	slope := (p.size - q.size) / (p.scale - q.scale)
	return law{constant: p.size - slope*p.scale, linear: slope}
}

func parabola(p, q, r point) law {
	l := line(p, q)
	square := (l.linear - line(q, r).linear) / (p.scale - r.scale)
	return law{constant: l.constant + square*p.scale*q.scale, linear: l.linear - square*(p.scale+q.scale), square: square}
}

// outgrows reports whether a size grows from q to p clearly faster than the scale does.
func outgrows(p, q point) bool { return p.size/q.size > math.Pow(p.scale/q.scale, 1.3) }

// fitLaw returns the law of a request from its sizes, largest scale first, if they show one.
func fitLaw(points []point, scratch bool) (_ law, ok bool) {
	if len(points) < 2 {
		return law{}, false
	}
	straight := line(points[0], points[1])
	if len(points) > 2 {
		curved := parabola(points[0], points[1], points[2])
		if !straight.explains(points) && curved.explains(points) && curved.isPlausible(points[0], scratch) {
			return curved, true
		}
	}
	return straight, straight.linear >= 0 && !outgrows(points[0], points[1])
}

// isPlausible tells a parabola that a tensor's shape gives from one that merely passes through
// three points. No term of a shape is far below 0. A workspace jumps when its library picks another
// kernel, so one of its terms must vanish too, which makes the third point a check.
func (l law) isPlausible(p point, scratch bool) bool {
	constant, linear := l.constant/p.size, l.linear*p.scale/p.size
	return l.square > 0 && min(constant, linear) > -5*tolerance && (!scratch || min(math.Abs(constant), math.Abs(linear)) < tolerance/10)
}
