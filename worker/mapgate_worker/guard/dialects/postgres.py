"""PostgreSQL and PostGIS. The functions listed compute from their arguments alone."""

from mapgate_worker.guard.profile import Profile, double_quoted, words

_NUMBERS = words(
    """
    abs acos acosd acosh asin asind asinh atan atan2 atan2d atand atanh bit_count cbrt ceil ceiling cos cosd cosh cot
    cotd degrees div erf erfc exp factorial floor gamma gcd lcm lgamma ln log log10 min_scale mod pi pow power radians
    random random_normal round scale sign sin sind sinh sqrt tan tand tanh trim_scale trunc width_bucket
    """
)
_TEXT = words(
    """
    array_to_tsvector ascii bit_length btrim casefold char_length character_length chr concat concat_ws convert_from
    convert_to crc32 decode difference dmetaphone encode format get_bit get_byte initcap is_normalized left length
    levenshtein like_escape lower lpad ltrim md5 metaphone normalize octet_length overlay phraseto_tsquery
    plainto_tsquery position quote_ident quote_literal quote_nullable regexp_count regexp_instr regexp_like regexp_match
    regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table regexp_substr repeat replace reverse right
    rpad rtrim setweight sha224 sha256 sha384 sha512 similar_to_escape similarity soundex split_part starts_with
    strict_word_similarity string_to_array string_to_table strip strpos substr substring to_ascii to_bin to_char to_hex
    to_number to_oct to_tsquery to_tsvector translate ts_headline ts_rank ts_rank_cd tsvector_to_array unaccent unistr
    upper websearch_to_tsquery word_similarity
    """
)
_TIME = words(
    """
    age clock_timestamp date date_add date_bin date_part date_subtract date_trunc extract isfinite justify_days
    justify_hours justify_interval make_date make_interval make_time make_timestamp make_timestamptz now overlaps
    statement_timestamp timezone to_date to_timestamp transaction_timestamp
    """
)
_AGGREGATES = words(
    """
    any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp cume_dist dense_rank
    every first_value lag last_value lead max min mode nth_value ntile percent_rank percentile_cont percentile_disc
    range_agg range_intersect_agg rank regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx
    regr_sxy regr_syy row_number stddev stddev_pop stddev_samp string_agg sum var_pop var_samp variance
    """
)
_JSON_OR_JSONB = words(
    """
    agg array_elements array_elements_text array_length build_array build_object each each_text extract_path
    extract_path_text object object_agg object_keys strip_nulls to_record to_recordset typeof
    """
)
_CONTAINERS = words(
    """
    akeys array_append array_cat array_dims array_fill array_length array_lower array_ndims array_position
    array_positions array_prepend array_remove array_replace array_reverse array_sort array_to_json array_to_string
    array_upper avals cardinality daterange defined each exist generate_series generate_subscripts hstore hstore_to_json
    hstore_to_jsonb int4range int8range isempty json_array json_arrayagg json_exists json_objectagg json_query
    json_value jsonb_exists jsonb_insert jsonb_path_exists jsonb_path_match jsonb_path_query jsonb_path_query_array
    jsonb_path_query_first jsonb_pretty jsonb_set lower_inc lower_inf numrange range_merge row_to_json skeys svals
    to_json to_jsonb trim_array tsrange tstzrange unnest upper_inc upper_inf
    """
)
_OTHER = words(
    """
    abbrev area bool box box2d box3d broadcast center circle diameter enum_first enum_last enum_range family float4
    float8 gen_random_uuid geography geometry geometrytype height host int2 int4 int8 line masklen name netmask network
    num_nonnulls num_nulls path pg_column_size pg_size_pretty point polygon postgis_lib_version
    postgis_version radius slope text width
    """
)
_POSTGIS = words(
    """
    3dclosestpoint 3ddfullywithin 3ddistance 3ddwithin 3dextent 3dintersects 3dlength 3dlineinterpolatepoint
    3dlongestline 3dmakebox 3dmaxdistance 3dperimeter 3dshortestline addmeasure addpoint affine angle approxcount
    approxhistogram approxquantile approxsummarystats area area2d asbinary asencodedpolyline asewkb asewkt asflatgeobuf
    asgeobuf asgeojson asgml ashexewkb ashexwkb asjpeg askml aslatlontext asmarc21 asmvt asmvtgeom aspect aspng asraster
    asrasteragg assvg astext astiff astwkb aswkb asx3d azimuth band bandisnodata bandnodatavalue bandpixeltype
    bdmpolyfromtext bdpolyfromtext boundary boundingdiagonal box2dfromgeohash buffer buildarea centroid chaikinsmoothing
    cleangeometry clip clipbybox2d closestpoint closestpointofapproach clusterdbscan clusterintersecting
    clusterintersectingwin clusterkmeans clusterwithin clusterwithinwin collect collectionextract collectionhomogenize
    concavehull contains containsproperly contour convexhull coorddim count countagg coverageclean coverageinvalidedges
    coveragesimplify coverageunion coveredby covers cpawithin crosses curven curvetoline delaunaytriangles dfullywithin
    difference dimension disjoint distance distancecpa distancesphere distancespheroid dump dumpaspolygons dumppoints
    dumprings dumpsegments dumpvalues dwithin endpoint envelope equals expand extent exteriorring filterbym
    flipcoordinates force2d force3d force3dm force3dz force4d forcecollection forcecurve forcepolygonccw forcepolygoncw
    forcerhr forcesfs frechetdistance generatepoints geogfromtext geogfromwkb geographyfromtext geohash geomcollfromtext
    geomcollfromwkb geometricmedian geometryfromtext geometryn geometrytype geomfromewkb geomfromewkt geomfromgeohash
    geomfromgeojson geomfromgml geomfromkml geomfrommarc21 geomfromtext geomfromtwkb geomfromwkb georeference
    geotransform gmltosql hasarc hasm hasnoband hasz hausdorffdistance height hexagon hexagongrid hillshade histogram
    interiorringn interpolatepoint intersection intersectionfractions intersects isclosed iscollection iscoveragetile
    isempty ispolygonccw ispolygoncw isring issimple isvalid isvaliddetail isvalidreason isvalidtrajectory
    largestemptycircle length length2d length2dspheroid lengthspheroid letters linecrossingdirection lineextend
    linefromencodedpolyline linefrommultipoint linefromtext linefromwkb lineinterpolatepoint lineinterpolatepoints
    linelocatepoint linemerge linestringfromwkb linesubstring linetocurve locatealong locatebetween
    locatebetweenelevations longestline m makebox2d makeemptycoverage makeemptyraster makeenvelope makeline makepoint
    makepointm makepolygon makevalid maxdistance maximuminscribedcircle memcollect memsize memunion metadata
    minconvexhull minimumboundingcircle minimumboundingradius minimumclearance minimumclearanceline minpossiblevalue
    mlinefromtext mlinefromwkb mpointfromtext mpointfromwkb mpolyfromtext mpolyfromwkb multi multilinefromwkb
    multilinestringfromtext multipointfromtext multipointfromwkb multipolyfromwkb multipolygonfromtext ndims
    nearestvalue neighborhood node normalize notsamealignmentreason npoints nrings numbands numcurves numgeometries
    numinteriorring numinteriorrings numpatches numpoints offsetcurve orderingequals orientedenvelope overlaps patchn
    perimeter perimeter2d pixelascentroid pixelascentroids pixelaspoint pixelaspoints pixelaspolygon pixelaspolygons
    pixelheight pixelofvalue pixelwidth point pointfromgeohash pointfromtext pointfromwkb pointinsidecircle pointm
    pointn pointonsurface points pointz pointzm polyfromtext polyfromwkb polygon polygonfromtext polygonfromwkb
    polygonize project quantile quantizecoordinates rastertoworldcoord rastertoworldcoordx rastertoworldcoordy reclass
    reclassexact reduceprecision relate relatematch removeirrelevantpointsforview removepoint removerepeatedpoints
    removesmallparts resample rescale resize reskew reverse rotate rotatex rotatey rotatez rotation roughness
    samealignment scale scalex scaley scroll segmentize setbandisnodata setbandnodatavalue seteffectivearea
    setgeoreference setgeotransform setm setpoint setrotation setscale setskew setsrid setupperleft setvalue setvalues
    setz sharedpaths shiftlongitude shortestline simplify simplifypolygonhull simplifypreservetopology simplifyvw skewx
    skewy slope snap snaptogrid split square squaregrid srid startpoint subdivide summary summarystats summarystatsagg
    swapordinates symdifference symmetricdifference tile tileenvelope touches tpi transform translate transscale tri
    triangulatepolygon unaryunion union upperleftx upperlefty value valuecount valuepercent voronoilines voronoipolygons
    width within wkbtosql wkttosql worldtorastercoord worldtorastercoordx worldtorastercoordy wrapx x xmax xmin y ymax
    ymin z zmax zmflag zmin
    """,
    prefix="st_",
)
_TYPES = words(
    """
    bit bool box2d box3d bpchar bytea char cidr citext date daterange float4 float8 geography geometry hstore inet int2
    int4 int4range int8 int8range interval json jsonb jsonpath macaddr money name numeric numrange point spheroid text
    time timestamp timestamptz timetz tsquery tsrange tstzrange tsvector uuid varbit varchar
    """
)
_OPERATORS = words(
    """
    !! !~ !~* !~~ !~~* # ## #- #> #>> % %> & && &&& &< &<| &> * + - -> ->> -|- / < <#> <% <-> << <<->> <<= <<| <= <=> <>
    <@ = > >= >> >>= ? ?& ?| @ @> @? @@ ^ ^@ | |&> |/ |=| |>> || ||/ ~ ~* ~= ~~ ~~*
    """
)

POSTGRES = Profile(
    parser="postgres",
    functions=frozenset().union(
        *(_NUMBERS, _TEXT, _TIME, _AGGREGATES, _CONTAINERS, _OTHER, _POSTGIS),
        (prefix + name for prefix in ("json_", "jsonb_") for name in _JSON_OR_JSONB),
    ),
    types=_TYPES,
    operators=_OPERATORS,
    quote=double_quoted,
    system_schemas="pg_.*|information_schema",
    system_tables=r"pg_.*|(.*\.)?((geometry|geography|raster)_columns|raster_overviews|pg_stat_statements.*)",
    open_tables=words("spatial_ref_sys"),
    has_evident_columns=True,
    instead={"median": "percentile_cont(0.5) WITHIN GROUP (ORDER BY x)", "ifnull": "coalesce", "nvl": "coalesce"},
)
