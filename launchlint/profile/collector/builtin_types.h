// CUPTI's headers include this one and use nothing from it. The real one needs the compiler's own headers, which
// CUPTI's wheel does not bring.
