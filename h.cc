extern "C" __bf16 f(float x){return x;}
