"""Two programs that a release rebuilt wrongly after the second change of EDIT."""

MEMBER_POINTER = """\
struct S {
    float value;
    __device__ float get() const {
        return value * EDIT;
    }
};
__global__ void direct(float* x) { x[0] = S{x[2]}.get(); }
__global__ void indirect(float* x) { auto get = &S::get; x[1] = (S{x[2]}.*get)(); }
"""
AFTER_A_LAMBDA = """\
template <class F> __global__ void apply(F f, float value) { f(value); }
void launch(float* x) {
    apply<<<1, 1>>>([=] __device__(float value) {
        x[0] = value;
    }, EDIT);
}
"""
